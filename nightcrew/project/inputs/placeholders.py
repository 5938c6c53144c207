"""The `{name}` that nightcrew fills in within a mission's commands."""

import re


def has_placeholder(command: str, names: str) -> bool:
    """`${name}` is a shell variable, and a backslash escapes the brace."""
    return bool(re.search(rf"(?<![$\\])\{{({names})\}}", command))
