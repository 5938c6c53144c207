"""The secret values that this process knows of, and keeping them out of what is stored."""

import os
import re
from collections.abc import Iterable
from functools import cache

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|(^|_)(PAT|PASS|AUTH))S?(_|$)", re.IGNORECASE
)
_ABOUT_A_SECRET = re.compile(r"_(NAME|ID|FILE|PATH|DIR|URL|SOCK|TYPE)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
# Shorter values, and plain words such as "postgres", turn up in text by chance.
_SHORTEST, _SHORTEST_WORD = 8, 16


class Secrets:
    def __init__(self, variables: Iterable[str] = ()) -> None:
        """Those in `variables`, and those in any variable whose name or URL gives them away."""
        certain, self.names = set(variables), dict[str, str]()
        for name, whole in os.environ.items():
            secret = _SECRET_NAME.search(name) and not _ABOUT_A_SECRET.search(name)
            # A value of several lines is often printed with other line ends, or in part.
            lines = [line for line in whole.split() if len(line) >= 2 * _SHORTEST_WORD]
            is_path = whole.startswith("/") and os.path.exists(whole)
            guessed = [whole, *lines] if secret and not is_path else []
            for value in (*guessed, *_URL_PASSWORD.findall(whole)):
                if len(value) >= (_SHORTEST_WORD if value.isalpha() else _SHORTEST):
                    self.names[value] = name
            if name in certain and len(whole) >= _SHORTEST:
                self.names[whole] = name

    def mask(self, text: str) -> str:
        for value in sorted(self.names, key=len, reverse=True):
            text = text.replace(value, f"[secret: {self.names[value]}]")
        return text

    def found_in(self, data: bytes) -> list[bytes]:
        return [value for value in map(os.fsencode, self.names) if value in data]


@cache
def known_secrets(variables: tuple[str, ...] = ()) -> Secrets:
    return Secrets(variables)
