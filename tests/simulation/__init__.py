"""Whole runs of the pure core, in a world made from a seed."""
