"""Small helpers that know nothing of runs: errors, text, files, threads, masking of secrets."""
