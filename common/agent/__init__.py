"""The agent loop that planners, workers and judges share."""
