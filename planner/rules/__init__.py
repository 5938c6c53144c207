"""The scheduler's decisions, as pure functions of a run's state. Start at `decide.py`."""
