"""Shows a run's state: as text, on a terminal, as a report and as metrics."""
