"""The vocabulary and the adapters that all roles share."""
