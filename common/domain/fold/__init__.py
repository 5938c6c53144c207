"""What each event does to a run's state. Start at `fold.py`."""
