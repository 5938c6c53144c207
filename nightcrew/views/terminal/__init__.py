"""Shows a run on the terminal while it goes."""
