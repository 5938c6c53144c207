"""A local run's private nats-server, and the repair of its store."""
