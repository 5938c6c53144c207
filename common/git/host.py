"""The host's git directory for one worktree: its index, its ignore rules and its git commands.

It lies outside the worktree, where no command can write, and is the only one that the host's git
ever runs on.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from common.base import files
from common.git import leftovers, plain, untrusted
from common.git.cache import Cache
from common.git.command import git, private
from common.git.index import VERSION, Index
from common.git.objects import SUBMODULE, TreeEntry, blob_name
from common.git.trees import TreeEdit

_NOTHING = TreeEntry(b"0", bytes(20))


class Differences(NamedTuple):
    """What `git add -A` would do to the index."""

    gone: list[bytes]
    # Files and links that are new or edited.
    present: list[bytes]
    submodules: dict[bytes, TreeEntry]

    def paths(self) -> list[bytes]:
        return [*self.gone, *self.present, *self.submodules]

    def without(self, unwanted: Callable[[bytes], bool]) -> "Differences":
        return Differences(
            [path for path in self.gone if not unwanted(path)],
            [path for path in self.present if not unwanted(path)],
            {path: entry for path, entry in self.submodules.items() if not unwanted(path)},
        )


class Host:
    def __init__(self, cache: Cache, folder: Path, root: Path) -> None:
        self._cache, self._folder, self._root = cache, folder, root
        self._env = private(folder) | {
            "GIT_WORK_TREE": str(root),
            "GIT_OBJECT_DIRECTORY": str(cache.path / "objects"),
            "GIT_INDEX_VERSION": str(VERSION),
        }
        for path in (folder / "refs", folder / "info"):
            path.mkdir(parents=True)
        self.index = Index(folder / "index")
        # The commit that the files were last known as.
        self.commit = self._head = ""
        self.excludes = self._rules = b""
        self._usual: tuple[str, ...] = leftovers.RULES

    def spare_tracked(self) -> None:
        """Fit the rules for leftovers to what the index tracks, from the next `exclude` on."""
        tracked = self.index.tracked(*leftovers.MARKS)
        self._usual = (*leftovers.RULES, *leftovers.exceptions(tracked))

    def exclude(self, lines: Iterable[str], by_commands: bytes = b"") -> None:
        """The last rule that matches wins, so a command's own cannot undo the others."""
        named = os.fsencode("".join(f"{line}\n" for line in lines))
        self.excludes = os.fsencode("".join(f"{line}\n" for line in self._usual)) + named
        if self._rules != (rules := by_commands + b"\n" + self.excludes):
            (self._folder / "info/exclude").write_bytes(rules)
            (self._folder / "info/named").write_bytes(named)
            self._rules = rules

    def now(self) -> int:
        """By the clock of the filesystem, which lags behind the system's."""
        os.utime(self._folder)
        return self._folder.stat().st_ctime_ns

    def differences(self, base: str, dropped: Iterable[bytes] = ()) -> Differences:
        """`dropped` are files of the base that the index has lost already."""
        linked = self.index.submodules()
        options = ("--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all")
        while True:
            rows = [(row[1:2], row[3:]) for row in self.listing("status", *options)]
            gone = [path for how, path in rows if how == b"D" and path not in linked]
            present = [path for how, path in rows if how not in b" D" and path not in linked]
            # Git lists a repository inside the worktree as a folder, or as a file of a new type.
            nested = [path.rstrip(b"/") for how, path in rows if how == b"T" or path[-1:] == b"/"]
            nested = [p for p in nested if p not in linked and untrusted.is_folder(self._root, p)]
            heads = {path: untrusted.head(self._root, path) for path in nested}
            repositories = {path: TreeEntry(SUBMODULE, sha) for path, sha in heads.items() if sha}
            # Git cannot record one that has no commit, so its files are what counts.
            unborn = [self._root / os.fsdecode(p) / ".git" for p in nested if not heads[p]]
            if not any(map(os.path.lexists, unborn)):
                break
            for folder in unborn:
                files.remove(folder)
        present = [path for path in present if path.rstrip(b"/") not in heads]
        for path, sha in linked.items():
            if not untrusted.is_folder(self._root, path):
                (present if untrusted.status(self._root, path) else gone).append(path)
            elif (head := untrusted.head(self._root, path)) and head != sha:
                repositories[path] = TreeEntry(SUBMODULE, head)
        moved = self._moved_droppings(base, [*gone, *dropped])
        return Differences(gone, list(dict.fromkeys([*present, *moved])), repositories)

    def add(self, found: Differences) -> None:
        self.put({**dict.fromkeys(found.gone), **found.submodules})
        if found.present:
            listing = b"".join(path + b"\0" for path in found.present)
            self.git("update-index", "--add", "--replace", "-z", "--stdin", feed=listing)

    def put(self, entries: dict[bytes, TreeEntry | None]) -> None:
        """Set entries of the index, or remove them, without a look at the files."""
        if entries:
            rows = sorted((entry or _NOTHING, path) for path, entry in entries.items())
            listing = b"".join(b"%s %s\t%s\0" % (e.mode, e.sha.hex().encode(), p) for e, p in rows)
            self.git("update-index", "-z", "--index-info", feed=listing)

    def note(self, changes: list[TreeEdit]) -> None:
        """Bring the index up to date with plain edits that are on disk, with no process."""
        for path, _, new in changes:
            if new and (status := plain.status_of(self._root, path)):
                self.index.put(path, new, status)
            else:
                self.index.remove(path)

    def write_tree(self) -> bytes:
        return bytes.fromhex(self.git("write-tree").decode())

    def listing(self, *args: str) -> list[bytes]:
        return self.git(*args).split(b"\0")[:-1]

    def git(self, *args: str, feed: bytes = b"") -> bytes:
        self.index.save()
        if self._head != (head := self.commit or "ref: refs/heads/unused"):
            (self._folder / "HEAD").unlink(missing_ok=True)
            (self._folder / "HEAD").write_text(f"{head}\n")
            self._head = head
        return git(*args, env=self._env, cwd=self._root, feed=feed)

    def _moved_droppings(self, base: str, gone: list[bytes]) -> list[bytes]:
        """Tracked files that were moved to where they look like leftovers."""
        lost = [path for path in gone if not untrusted.status(self._root, path)]
        if not lost:
            return []
        names = {os.path.basename(path) for path in lost if leftovers.matches(path)}
        blobs = {entry.sha for p in lost if (entry := self._cache.entry(base, os.fsdecode(p)))}

        def was_tracked(path: bytes) -> bool:
            if os.path.basename(path) in names:
                return True
            data = untrusted.read(self._root, path, plain.MOST_BYTES)
            return bool(data and blob_name(data) in blobs)

        rules = ("--exclude-per-directory=.gitignore", f"--exclude-from={self._folder}/info/named")
        others = self.listing("ls-files", "-z", "--others", *rules)
        return [p for p in others if p[-1:] != b"/" and leftovers.matches(p) and was_tracked(p)]
