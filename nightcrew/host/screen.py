"""Writes to the terminal. Whatever text holds, it is shown as text and steers nothing."""

import json
import sys
from typing import TextIO

from common.base.masking import known_secrets
from common.base.text import printable


def say(text: str) -> None:
    """Progress, which goes to stderr."""
    _write(sys.stderr, printable(text))


def show(text: str) -> None:
    """What a command was asked for, which goes to stdout."""
    _write(sys.stdout, printable(text))


def show_json(value: object) -> None:
    _write(sys.stdout, json.dumps(value))


def _write(stream: TextIO, text: str) -> None:
    text = known_secrets().mask(text)
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, errors="replace").decode(encoding) + "\n")
    stream.flush()


def warn(trouble: str) -> None:
    say(f"Warning: {trouble}")
