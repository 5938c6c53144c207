"""Tells people about a run: what is worth a notice, its outbox, and the channels."""
