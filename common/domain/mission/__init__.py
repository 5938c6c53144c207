"""What the user asks for: the mission, its tasks, and the run spec that travels to every host."""
