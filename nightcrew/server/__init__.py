"""What `nightcrew serve` runs: the dashboard and the schedules."""
