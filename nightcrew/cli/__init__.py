"""The command line. Each command imports its code when it runs, which keeps `--help` quick."""

from nightcrew.cli import judging, reading, roles, running, serving, steering, upkeep
from nightcrew.cli.group import cli
from nightcrew.cli.shared import MISSION_FILE

__all__ = [
    "MISSION_FILE",
    "cli",
    "judging",
    "reading",
    "roles",
    "running",
    "serving",
    "steering",
    "upkeep",
]
