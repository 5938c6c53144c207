"""Tells the name of an environment variable from a secret that was pasted in its place."""

import re

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Some secrets are valid variable names, but no name has a long word like this.
_RANDOM_WORD = re.compile(r"(?=[^_]*\d|[^_]*[a-z][A-Z][^_]*[a-z][A-Z])[A-Za-z0-9]{20}")


def is_name(text: str) -> bool:
    """What is not must never be repeated in a message."""
    return bool(NAME.fullmatch(text)) and not _RANDOM_WORD.search(text[:200])
