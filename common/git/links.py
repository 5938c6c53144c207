"""Follows symbolic links within a commit, and never out of it."""

import os
from collections.abc import Callable, Iterable

from common.git.objects import FOLDER, LINK, Objects, TreeEntry

_MOST_HOPS = 40


class Links:
    def __init__(self, objects: Objects, entry: Callable[[bytes], TreeEntry | None]) -> None:
        self._objects, self._entry = objects, entry

    def followed(self, paths: Iterable[str]) -> list[str]:
        """Each once. A link that leads to no tracked file is left out."""
        return list(dict.fromkeys(filter(None, map(self.target, paths))))

    def target(self, path: str) -> str | None:
        """The path itself, if it is no link."""
        if not self._link(os.fsencode(path)):
            return path
        real, ahead, hops = list[bytes](), os.fsencode(path).split(b"/")[::-1], 0
        while ahead:
            part = ahead.pop()
            if part == b"..":
                if not real:
                    return None
                real.pop()
            elif link := self._link(b"/".join([*real, part])):
                text, hops = self._objects.read(link.sha), hops + 1
                if text.startswith(b"/") or hops > _MOST_HOPS:
                    return None
                ahead += text.split(b"/")[::-1]
            elif part not in (b"", b"."):
                real.append(part)
        found = self._entry(end := b"/".join(real))
        return os.fsdecode(end) if found and found.mode != FOLDER else None

    def _link(self, path: bytes) -> TreeEntry | None:
        found = self._entry(path)
        return found if found and found.mode == LINK else None
