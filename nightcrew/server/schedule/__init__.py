"""Starts missions on a schedule or an event. `schedules` and `decide` are the pure core."""
