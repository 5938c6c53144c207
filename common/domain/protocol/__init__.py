"""All that is stored on the bus or sent over it."""
