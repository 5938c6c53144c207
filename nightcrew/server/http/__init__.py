"""Where the server listens, and who may come in."""
