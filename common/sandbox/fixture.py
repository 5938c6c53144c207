"""Mount points and links in folders that earlier commands could write to.

Whatever is there may have been planted, so no step here follows a link.
"""

import os
import shutil
import stat
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Literal

from msgspec import Struct

_KINDS = {stat.S_IFDIR: "folder", stat.S_IFREG: "file", stat.S_IFLNK: "link"}


class Fixture(Struct, frozen=True):
    base: str  # a folder that commands cannot replace
    parts: tuple[str, ...]
    kind: Literal["folder", "file", "link"]
    target: str = ""

    def impose(self) -> None:
        """Make it, removing whatever is in the way. For scratch folders, which hold no work."""
        path = self.base
        for part in self.parts[:-1]:
            path = f"{path}/{part}"
            _make(path, "folder", "")
        _make(f"{path}/{self.parts[-1]}", self.kind, self.target)

    def lend(self, undo: ExitStack) -> bool:
        """Make it for one command, unless the way to it is no longer a plain folder."""
        path = self.base
        for part in self.parts[:-1]:
            path = f"{path}/{part}"
            if os.path.lexists(path) and _kind(path) != "folder":
                return False
            if _make(path, "folder", ""):
                undo.callback(self._take_back, path, os.rmdir)
        path = f"{path}/{self.parts[-1]}"
        if self.kind == "link" and os.path.lexists(path):
            return False
        if _make(path, self.kind, self.target):
            undo.callback(self._take_back, path, os.rmdir if self.kind == "folder" else self._drop)
        return True

    def _drop(self, path: str) -> None:
        if _kind(path) == self.kind:
            os.unlink(path)

    def _take_back(self, path: str, remove: Callable[[str], None]) -> None:
        folder = os.path.dirname(path)
        if os.path.realpath(folder) == folder:
            with suppress(OSError):
                remove(path)


def _kind(path: str) -> str | None:
    return _look(path)[0]


def _look(path: str) -> tuple[str | None, int]:
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        return None, 0
    return _KINDS.get(stat.S_IFMT(mode), "other"), mode


def _make(path: str, kind: str, target: str) -> bool:
    """Return whether it had to be made."""
    found, mode = _look(path)
    if found == "folder" and mode & stat.S_IRWXU != stat.S_IRWXU:
        os.chmod(path, stat.S_IRWXU)
    if found == kind and (kind != "link" or os.readlink(path) == target):
        return False
    if found == "folder":
        shutil.rmtree(path)
    elif found:
        os.unlink(path)

    if kind == "folder":
        os.mkdir(path)
    elif kind == "link":
        os.symlink(target, path)
    else:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o644))
    return True
