"""Taking jobs from a queue, and what the handler of a job is given."""
