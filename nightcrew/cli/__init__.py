"""The command line. Each command imports its code when it runs, which keeps `--help` quick."""

# Importing these adds their commands to the group.
from nightcrew.cli import judging, reading, roles, running, serving, steering, upkeep  # noqa: F401
from nightcrew.cli.group import cli as cli
