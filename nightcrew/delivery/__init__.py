"""Brings a run's result to people: the branch, a push, pull requests and notifications."""
