"""The sources of tasks: `find`, `glob`, a task file, a model, and the initializer."""
