"""A fault in a parsed file, and the keys that lead to it."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

from common.base.text import one_line

# Keys and list positions, from the top of the file down.
Where = tuple[str | int, ...]


class Flaw(Exception):
    """Raised where only values are known. Whoever holds the text adds the file and the line."""

    def __init__(self, where: Where, message: str) -> None:
        super().__init__(message)
        self.where = where
        self.message = message


def dotted(where: Where) -> str:
    """The keys as people write them. The line tells the members of a list apart."""
    return ".".join(one_line(key, 60) for key in where if isinstance(key, str))


def quoted(text: str) -> str:
    return f'"{one_line(text, 80)}"'


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` most likely misspells, whatever its case and separators."""
    spellings = {_letters(choice): choice for choice in choices}
    close = get_close_matches(_letters(word), spellings, n=1, cutoff=cutoff)
    return spellings[close[0]] if close else None


def _letters(word: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", word[:100]).casefold())
