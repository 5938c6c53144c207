"""Reviews by a model: of a change, of the goal, and by a shadow judge."""
