"""What people touch: the command line, the local supervisor and the reports."""
