"""NATS JetStream: the log, the queues, the transcripts and the objects. Only this imports nats."""
