"""Turns a task into a change."""
