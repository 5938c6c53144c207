"""A run's state, in the forms that people and programs read."""
