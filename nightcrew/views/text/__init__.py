"""A run in words, for the terminal, the dashboard and the report alike."""
