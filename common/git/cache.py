"""A run's private bare repository on this host, shared by the processes that have this home."""

import os
import threading
from pathlib import Path
from typing import IO

from common import files
from common.git.command import git, names, private
from common.git.objects import FOLDER, Entry, Objects
from common.git.trees import Edit, edits
from common.task import Change


class Cache:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._env = private(path)
        self._objects: Objects | None = None
        self._opening = threading.Lock()
        for folder in ("objects/pack", "refs", "complete"):
            (path / folder).mkdir(parents=True, exist_ok=True)
        if not (path / "HEAD").exists():
            files.replace_with(path / "HEAD", b"ref: refs/heads/unused\n")

    @property
    def objects(self) -> Objects:
        with self._opening:
            self._objects = self._objects or Objects(self.path)
            return self._objects

    def has(self, commit: str) -> bool:
        """A commit's own object proves nothing: whoever was unpacking it may have been killed."""
        return (self.path / "complete" / commit).exists()

    def mark_complete(self, commit: str) -> None:
        (self.path / "complete" / commit).touch()

    def shallow(self) -> bytes:
        path = self.path / "shallow"
        return path.read_bytes() if path.exists() else b""

    def cut_history_at(self, commits: tuple[str, ...]) -> None:
        known = set(self.shallow().decode().split())
        if not known.issuperset(commits):
            lines = "".join(f"{commit}\n" for commit in sorted(known.union(commits)))
            files.replace_with(self.path / "shallow", lines.encode())

    def pack(self, commit: str, since: str, into: IO[bytes]) -> None:
        """What someone who has `since` needs for `commit`."""
        wanted = f"{commit}\n^{since}\n".encode()
        self._git("pack-objects", "--revs", "--thin", "--stdout", "-q", feed=wanted, into=into)

    def unpack(self, commit: str, pack: IO[bytes], *, large: bool) -> None:
        """Small packs become loose objects, as git slows down with thousands of pack files."""
        pack.seek(0)
        if large:
            self._git("index-pack", "--stdin", "--fix-thin", feed=pack)
        else:
            self._git("unpack-objects", "-q", feed=pack)
        self.mark_complete(commit)

    def edits(self, change: Change) -> list[Edit]:
        old, new = self.objects.tree_of(change.base), self.objects.tree_of(change.commit)
        return list(edits(self.objects, old, new))

    def changed(self, change: Change) -> list[str]:
        return [os.fsdecode(edit.path) for edit in self.edits(change)]

    def diff(self, change: Change, *options: str) -> bytes:
        command = ("diff-tree", "-r", "-M", *(options or ("--patch",)), change.base, change.commit)
        return self._git("-c", "core.quotePath=false", *command)

    def entry(self, commit: str, path: str) -> Entry | None:
        """What a commit has at a path."""
        found: Entry | None = Entry(FOLDER, self.objects.tree_of(commit))
        for name in os.fsencode(path).split(b"/"):
            found = (
                self.objects.tree(found.sha).get(name) if found and found.mode == FOLDER else None
            )
        return found

    def contents(self, commit: str, path: str) -> bytes:
        """A regular file's contents, which are empty if there is no such file."""
        found = self.entry(commit, path)
        return self.objects.read(found.sha) if found and found.mode.startswith(b"100") else b""

    def tracked(self, commit: str) -> list[str]:
        return names(self._git("ls-tree", "-r", "-z", "--name-only", commit))

    def close(self) -> None:
        if self._objects:
            self._objects.close()

    def _git(
        self,
        *args: str,
        feed: bytes | IO[bytes] = b"",
        into: IO[bytes] | None = None,
    ) -> bytes:
        return git(*args, env=self._env, cwd=self.path, feed=feed, into=into)
