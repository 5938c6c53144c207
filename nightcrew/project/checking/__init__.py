"""Tries the gate and the worker on the base, with no run, and explains what goes wrong."""
