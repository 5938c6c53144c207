"""Decodes a user's file, however their editor saved it."""

import json
import os
import stat
from pathlib import Path

from common.base.errors import NightcrewError
from common.base.text import printable

_RESAVE = "Save the file as UTF-8 text."


def read(path: Path, what: str, limit: int) -> str:
    """The text, with no byte-order mark and only "\\n" between lines.

    `what` is a noun for messages, such as "task file". `limit` is in bytes.
    """
    data = _bytes(path, what, limit)
    encoding = json.detect_encoding(data)
    if encoding.startswith("utf-32"):
        raise error(path, 1, f"The {what} is saved as UTF-32. {_RESAVE}")
    try:
        text = _tidy(data.decode(encoding))
    except UnicodeDecodeError as cause:
        line = _tidy(cause.object[: cause.start].decode(cause.encoding)).count("\n") + 1
        fault = (
            f"The byte 0x{cause.object[cause.start]:02X} is not UTF-8, so the {what} seems to be "
            "in another encoding, such as Windows-1252."
            if cause.encoding == "utf-8"
            else f"The {what} starts as UTF-16, but is damaged or cut short here."
        )
        raise error(path, line, f"{fault} {_RESAVE}") from None
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        fault = f"The {what} holds a NUL byte, so it is binary or in a mix of encodings."
        raise error(path, line, f"{fault} {_RESAVE}")
    return text


def stamp(path: Path) -> tuple[int, ...] | None:
    """Differs after any edit. Through links, as Kubernetes updates a file by turning one."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def error(path: Path, line: int | None, message: str) -> NightcrewError:
    """An error that opens with its place in a user's file."""
    place = f"{path}, line {line}" if line else path
    return NightcrewError(printable(f"{place}: {message}"))


def _bytes(path: Path, what: str, limit: int) -> bytes:
    try:
        # Looked at before it is opened, because opening a FIFO waits for a writer.
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise error(path, None, f"This is {kind}, not a {what}. Name an ordinary file.")
        with open(path, "rb") as file:
            data = file.read(limit + 1) if status.st_size <= limit else None
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise error(path, None, f"There is no such {what}. Check the path.") from None
    except OSError as cause:
        fault = f"The {what} cannot be read: {cause.strerror}. Check its path and permissions."
        raise error(path, None, fault) from None
    if data is None or len(data) > limit:
        size = f"{limit >> 20} MB" if limit % (1 << 20) == 0 else f"{limit:,} bytes"
        fault = f"This is too large for a {what}: the limit is {size}."
        raise error(path, None, f"{fault} Shorten it, or check that it is the right file.")
    return data


def _tidy(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
