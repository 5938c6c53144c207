"""One file before and after a change."""

from typing import NamedTuple


class Revision(NamedTuple):
    """A side that does not exist is empty."""

    path: str
    old: str
    new: str
