"""The files that people write: reading them as they were saved, and saying what is wrong."""
