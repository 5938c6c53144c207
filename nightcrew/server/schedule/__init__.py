"""Starts missions on a schedule or an event. `book` and `decide` are the pure core."""
