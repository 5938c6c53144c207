"""Moves commits between hosts, over the bus."""
