"""What a planner, a worker and a judge all need to do their jobs."""
