"""A run's state. `phases.py` shows a task's whole life."""
