"""The user's repository and mission file, made into a run spec. Start at `project.py`."""
