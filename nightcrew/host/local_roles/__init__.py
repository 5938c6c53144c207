"""The planner, worker and judge processes of a local run."""
