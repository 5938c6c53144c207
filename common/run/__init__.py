"""A run's state, as a pure fold over its log. Nothing here does I/O or reads a clock."""
