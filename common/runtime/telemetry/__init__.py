"""The numbers and the log fields that a role's process keeps about its work."""
