"""Turns a change into a verdict, and runs the gate."""
