"""Reads tests in source files, to see what a change does to them. It runs nothing."""
