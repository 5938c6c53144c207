"""The web dashboard: follows runs, shows them, and lets a person steer them."""
