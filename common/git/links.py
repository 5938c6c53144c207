"""Leads a pattern that matches a symbolic link on to the file itself.

Editors such as `sed -i` replace a link with a copy, and others write outside the task's paths.
"""

import os
from collections.abc import Iterable

from common.git.objects import LINK, Objects, TreeEntry

_MOST_HOPS = 40


class Links:
    def __init__(self, objects: Objects, entries: dict[bytes, TreeEntry]) -> None:
        self._objects, self._entries = objects, entries

    def followed(self, paths: Iterable[str]) -> list[str]:
        """Each once. A link that leads to no tracked file is left out."""
        return list(dict.fromkeys(filter(None, map(self.target, paths))))

    def target(self, path: str) -> str | None:
        """The path itself, if it is no link."""
        if not self._is_link(os.fsencode(path)):
            return path
        real, ahead, hops = list[bytes](), os.fsencode(path).split(b"/")[::-1], 0
        while ahead:
            part = ahead.pop()
            if part == b"..":
                if not real:
                    return None
                real.pop()
            elif self._is_link(here := b"/".join([*real, part])):
                text, hops = self._objects.read(self._entries[here].sha), hops + 1
                if text.startswith(b"/") or hops > _MOST_HOPS:
                    return None
                ahead += text.split(b"/")[::-1]
            elif part not in (b"", b"."):
                real.append(part)
        return os.fsdecode(end) if (end := b"/".join(real)) in self._entries else None

    def _is_link(self, path: bytes) -> bool:
        return path in self._entries and self._entries[path].mode == LINK
