"""Finds changes that pass by weakening the tests or the gate. Start at `detection.py`."""
