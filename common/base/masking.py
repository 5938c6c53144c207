"""The secret values that this process knows of, and keeping them out of what is stored."""

import base64
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from urllib.parse import quote, unquote

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|(^|_)(PAT|PASS|AUTH))S?(_|$)", re.IGNORECASE
)
_ABOUT_A_SECRET = re.compile(r"_(NAME|ID|FILE|PATH|DIR|URL|SOCK|TYPE)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_LOGIN_AND_PATH = re.compile(r"://(?:([^/\s]+)@)?[^/?\s]*(\S*)")
_TOKEN_IN_PATH = re.compile(r"(?<![\w-])(?=[\w-]*[A-Z0-9])[\w-]{16,}")
# Beside these passwords, the user's name is the token.
_NO_PASSWORD = ("", "x-oauth-basic")
# Shorter values, and plain words such as "postgres", turn up in text by chance.
SHORTEST, _SHORTEST_WORD = 8, 16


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
                if len(value) >= (_SHORTEST_WORD if value.isalpha() else SHORTEST):
                    self.names[value] = name
            if name in certain and len(whole) >= SHORTEST:
                self.names |= dict.fromkeys(_spellings(whole), name)

    def mask(self, text: str) -> str:
        for value in sorted(self.names, key=len, reverse=True):
            text = text.replace(value, f"[secret: {self.names[value]}]")
        return text

    def found_in(self, data: bytes) -> list[bytes]:
        return [value for value in map(os.fsencode, self.names) if value in data]


def secret_parts(value: str) -> list[str]:
    """Of a URL, the password or token in its login, or else in its path. Otherwise the whole."""
    parts = []
    for login, path in _LOGIN_AND_PATH.findall(value):
        user, _, password = login.partition(":")
        if login:
            parts.append(user if password in _NO_PASSWORD else password)
        else:
            parts += _TOKEN_IN_PATH.findall(path)
    return parts or [value]


def _spellings(whole: str) -> Iterator[str]:
    """As clients write a secret: plain, in a URL, and in base64 behind a user's name."""
    yield whole
    for part in secret_parts(whole):
        for plain in (value for value in {part, unquote(part)} if len(value) >= SHORTEST):
            data = os.fsencode(plain)
            yield from (plain, quote(data, safe=""))
            for before in range(3):
                # Without the digits that also depend on its neighbours.
                digits = base64.b64encode(bytes(before) + data).decode()
                yield digits[(0, 2, 3)[before] : (before + len(data)) * 4 // 3]


@cache
def known_secrets(variables: tuple[str, ...] = ()) -> Secrets:
    return Secrets(variables)
