"""Writes to the terminal. Whatever text holds, it is shown as text and steers nothing."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

from common.base.masking import known_secrets
from common.base.text import printable

_about = ContextVar("about", default="")


def say(text: str) -> None:
    """Progress, which goes to stderr."""
    if about := _about.get():
        text = "\n".join(f"{about}: {line}" for line in text.splitlines() if line)
    _write(sys.stderr, printable(text))


@contextmanager
def speaking_of(subject: str) -> Iterator[None]:
    """What this task says begins with the subject, as other tasks speak at the same time."""
    before = _about.set(subject)
    try:
        yield
    finally:
        _about.reset(before)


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
