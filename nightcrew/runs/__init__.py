"""Starts, follows, finds and steers runs. Start at `session.py`."""
