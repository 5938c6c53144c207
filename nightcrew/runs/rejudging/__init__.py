"""Puts a run's stored changes before other judge models, and scores them."""
