"""A mission over many repositories: one ordinary run for each, on one bus."""
