"""A checkout's files as evidence of how its project is built and tested."""

import json
import os
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.base.errors import NightcrewError
from common.domain.mission.scope import folders_above
from nightcrew.project.inputs import text_file

_MAX_BYTES = 1 << 20

Reader = Callable[[str], bytes | None]


@dataclass(frozen=True)
class Suite:
    command: str
    # Patterns for the files that decide what the command tests.
    configuration: tuple[str, ...] = ()
    # Installs what the command needs, where the checkout has nothing to carry.
    setup: str | None = None
    # Paths outside the checkout that the command needs.
    read: tuple[str, ...] = ()


class Checkout:
    """A file that cannot be read or parsed is merely no evidence."""

    def __init__(self, root: Path, tracked: Iterable[str], read: Reader | None = None) -> None:
        """`read` is for a repository that has no files checked out."""
        self.root, self.tracked, self._read = root, frozenset(tracked), read
        self._folders = {folder for path in self.tracked for folder in folders_above(path)}

    def has(self, name: str) -> bool:
        return self.tracks(name) if self._read else os.path.exists(self.root / name)

    def tracks(self, name: str) -> bool:
        """The file, or anything in the folder."""
        return name in self.tracked or name in self._folders

    def untracked(self, names: Iterable[str]) -> list[str]:
        """Those that are here, and that a fresh worktree would lack."""
        return [name for name in dict.fromkeys(names) if self.has(name) and not self.tracks(name)]

    def folders_with(self, name: str) -> list[str]:
        """Each ends in a slash, but for the root, which is empty."""
        return sorted(p.removesuffix(name) for p in self.tracked if f"/{p}".endswith(f"/{name}"))

    def patterns(self, *names: str) -> tuple[str, ...]:
        return tuple(f"/{name}" for name in names if name in self.tracked)

    def text(self, name: str) -> str:
        if name not in self.tracked:
            return ""
        if self._read:
            return (self._read(name) or b"")[:_MAX_BYTES].decode("utf-8-sig", errors="replace")
        try:
            return text_file.read(self.root / name, "file", _MAX_BYTES)
        except NightcrewError:
            return ""

    def parsed(self, name: str) -> dict[str, Any]:
        parse = json.loads if name.endswith(".json") else tomllib.loads
        try:
            return table(parse(self.text(name)))
        except (ValueError, RecursionError):
            return {}


def table(value: object, *keys: str) -> dict[str, Any]:
    """The table that the keys lead to, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
