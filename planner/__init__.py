"""Turns a goal into tasks, and decides what runs next."""
