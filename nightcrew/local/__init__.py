"""A run on one machine: its folder, its private bus, and the processes that it starts."""
