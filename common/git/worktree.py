"""A worktree that is reused from task to task.

It has two git directories. The host's lies outside the worktree, where no command can write, and
is the only one that the host's git ever reads. The one inside is described in `guest`.

Git can do all that is done here, at the price of several processes that each look at every file.
Where a lookout knows what was touched and the edits are plain, no process is needed.
"""

import hashlib
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal

from common import files
from common.git import guest, plain
from common.git.cache import Cache
from common.git.command import git, names, private
from common.git.index import VERSION, Index
from common.git.objects import FOLDER, Entry
from common.git.scan import Scan
from common.git.trees import Edit, edited, edits
from common.git.watch import Watch
from common.scope import literal

# What tools leave behind is never part of a change, even where no .gitignore says so.
_DROPPINGS = ("__pycache__/", "*.py[co]", ".*_cache/", ".coverage", ".hypothesis/", "node_modules/")
_OWNERS = {stat.S_IFREG: stat.S_IRUSR | stat.S_IWUSR, stat.S_IFDIR: stat.S_IRWXU}
_SNAPSHOT_AUTHOR = "nightcrew <nightcrew@localhost>"

# What tells which paths were written to.
Lookout = type[Watch | Scan]


class Worktree:
    def __init__(
        self,
        cache: Cache,
        folder: Path,
        ignored: tuple[str, ...] = (),
        lookout: Lookout | None = None,
    ) -> None:
        self.root = folder / "tree"
        self.cache, self._own = cache, folder / "git"
        self._ignored = ignored
        self._kept: list[str] = []
        self._env = private(self._own) | {
            "GIT_WORK_TREE": str(self.root),
            "GIT_OBJECT_DIRECTORY": str(cache.path / "objects"),
            "GIT_INDEX_VERSION": str(VERSION),
        }
        # The commit that the work started from, and the one that the files were last known as.
        self.base = self.commit = ""
        for path in (self.root, self._own / "refs", self._own / "info"):
            path.mkdir(parents=True)
        self._index, self._lookout = Index(self._own / "index"), (lookout or Scan)(self.root)
        if not lookout:
            self._lookout.close()
        # What may lie about beside the commit's files, unknown to the lookout.
        self._litter: Literal["nothing", "ignored", "anything"] = "nothing"
        # What the guest was made from, while it is untouched.
        self._guest: tuple[bytes, bytes] | None = None
        self._head = ""
        self._write_excludes()

    def reset(self, base: str, *, keep_ignored: bool) -> None:
        suspects, folder = self._suspects(), self.root / ".git"
        makings = self._excludes, self.cache.shallow()
        if self._guest != makings:
            files.remove(folder)
        self._restore(base, suspects, keep_ignored)
        self.base = base
        if self._guest != makings:
            guest.make(folder, self.cache, self._excludes)
        guest.point(folder, base, self._index)
        self._guest = makings
        self._lookout.clear()

    def restore(self, commit: str, *, keep_ignored: bool = True) -> None:
        """Make the files those of `commit`. To a command, they are edits on top of the base."""
        self._restore(commit, self._suspects(), keep_ignored)
        self._lookout.clear()

    def snapshot(self, label: str, vet: Callable[[list[str]], None] | None = None) -> str:
        """All that the worktree holds, as one commit on the base, or the base if they are equal.

        `vet` gets the new and edited paths first, and can raise to keep them out of git.
        """
        suspects = self._suspects()
        if suspects is None:
            self._litter = "anything"
        gone, found = self._dirty() if suspects is None else ([], [*map(os.fsdecode, suspects)])
        present = [path for path in found if not self._as_committed(path)]
        if not gone and not present:
            return self.commit
        if vet:
            vet(present)
        objects = self.cache.objects
        # Files that were only touched are stored already, and just their index entries are stale.
        noted = found[: plain.MOST_FILES + 1]
        known = {os.fsencode(path): self.cache.entry(self.commit, path) for path in noted}
        if not gone and (changes := plain.read(self.root, objects, known)):
            tree = edited(objects, objects.tree_of(self.commit), changes)
            self._note(changes)
        else:
            tree = self._add(gone, present)
        if tree == objects.tree_of(self.base):
            self.commit = self.base
        else:
            self.commit = objects.write_commit(tree, self.base, _SNAPSHOT_AUTHOR, 0, label)
            self.cache.mark_complete(self.commit)
        self._lookout.clear()
        if suspects is None:
            self._index.save()  # An agent may now wait for minutes, and should not hold it.
        return self.commit

    def keep_untracked(self) -> None:
        """After set-up: what it made stays through resets, and is part of no change."""
        made = names(self._git("ls-files", "-z", "--others", "--directory"))
        # Python trusts compiled files by size and second, which a reset can make a lie.
        lasting = (name for name in made if "__pycache__" not in name and "\n" not in name)
        self._kept = [literal(name.rstrip("/")) for name in lasting]
        self._write_excludes()

    def forget_untracked(self) -> None:
        self._kept, self._litter = [], "anything"
        self._write_excludes()

    def close(self) -> None:
        self._lookout.close()

    def _suspects(self) -> dict[bytes, Entry] | None:
        """The files that were written to. None if that is not known, or if more has happened."""
        touched = self._lookout.touched()
        outer = {path for path in touched or () if path.partition(b"/")[0] != b".git"}
        if outer != touched:
            self._guest = None
        if touched is None or len(outer) > 4 * plain.MOST_FILES:
            return None
        suspects = {}
        for path, status in self._unlock(outer).items():
            entry = self.cache.entry(self.commit, os.fsdecode(path))
            if not (entry or status or path in self._lookout.deleted):
                continue  # A draft that was renamed over the real file.
            if not (entry and plain.is_file(entry) and status and stat.S_ISREG(status.st_mode)):
                return None
            if path.rpartition(b"/")[2] in plain.RULES:
                return None
            if status.st_nlink > 1:
                self._lookout.close()
                return None
            suspects[path] = entry
        return suspects

    def _unlock(self, paths: set[bytes]) -> dict[bytes, os.stat_result | None]:
        """What is at these paths, made writable: git would leave them read-only for ever."""
        found = {}
        for path in sorted(paths):
            status = found[path] = plain.status_of(self.root, path)
            usual = _OWNERS.get(stat.S_IFMT(status.st_mode), 0) if status else 0
            if status and ~status.st_mode & usual:
                real = os.path.join(os.path.realpath(self.root), os.fsdecode(path)).rstrip("/")
                tracked = not path or self.cache.entry(self.commit, os.fsdecode(path))
                if tracked and os.path.realpath(real) == real:
                    os.chmod(real, status.st_mode | usual)
        return found

    def _restore(
        self, commit: str, suspects: dict[bytes, Entry] | None, keep_ignored: bool
    ) -> None:
        tidy = self._litter == "nothing" or (keep_ignored and self._litter == "ignored")
        if suspects is not None and tidy:
            changes = self._edits_to(commit, suspects)
            if changes is not None and plain.write(self.root, self.cache.objects, changes):
                self._note(changes)
                self.commit = commit
                return
        used = bool(self.commit)
        self._git("read-tree", "--reset", "-u", commit)
        self.commit = commit
        # Git leaves an empty folder for a submodule, where the sandbox may need to put a link.
        for name in self._ignored:
            if os.path.realpath(self.root / name) == str(self.root / name):
                with suppress(OSError):
                    (self.root / name).rmdir()
        if used and keep_ignored:
            self._git("clean", "-ffdq")
        elif used:
            self._git("clean", "-ffdqx", *(f"--exclude={pattern}" for pattern in self._kept))
        self._litter = "ignored" if used and keep_ignored else "nothing"

    def _edits_to(self, commit: str, suspects: dict[bytes, Entry]) -> list[Edit] | None:
        """None if a folder would come or go."""
        objects = self.cache.objects
        moved = edits(objects, objects.tree_of(self.commit), objects.tree_of(commit))
        changes = {path: Edit(path, entry, entry) for path, entry in suspects.items()}
        for edit in islice(moved, plain.MOST_FILES + 1):
            folder = os.fsdecode(edit.path).rpartition("/")[0]
            if folder and not (edit.old and edit.new):
                found = self.cache.entry(commit if edit.old else self.commit, folder)
                if not found or found.mode != FOLDER:
                    return None
            changes[edit.path] = edit
        return list(changes.values())

    def _note(self, changes: list[Edit]) -> None:
        for path, _, new in changes:
            if new and (status := plain.status_of(self.root, path)):
                self._index.put(path, new, status)
            else:
                self._index.remove(path)

    def _add(self, gone: list[str], present: list[str]) -> bytes:
        for flags, paths in ((["--force-remove"], gone), (["--add", "--replace"], present)):
            if paths:
                listing = b"".join(os.fsencode(path) + b"\0" for path in paths)
                self._git("update-index", *flags, "-z", "--stdin", feed=listing)
        return bytes.fromhex(self._git("write-tree").decode())

    def _dirty(self) -> tuple[list[str], list[str]]:
        options = ("--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all")
        lines = names(self._git("status", *options))
        # Git lists a repository made inside the worktree as a folder. Its files are what counts.
        if nested := [line[3:] for line in lines if line.endswith("/")]:
            for folder in nested:
                files.remove(self.root / folder / ".git")
            lines = [line for line in names(self._git("status", *options)) if line[-1] != "/"]
        gone = [line[3:] for line in lines if line[1] == "D"]
        return gone, [line[3:] for line in lines if line[1] not in " D"]

    def _as_committed(self, path: str) -> bool:
        """Git calls an untouched file modified if its line ends predate `.gitattributes`."""
        entry, file = self.cache.entry(self.commit, path), self.root / path
        status = file.lstat()
        if not (entry and entry.mode == plain.mode_of(status) and stat.S_ISREG(status.st_mode)):
            return False
        with file.open("rb") as opened:
            digest = hashlib.sha1(b"blob %d\0" % status.st_size)
            while chunk := opened.read(65536):
                digest.update(chunk)
        return digest.digest() == entry.sha

    def _write_excludes(self) -> None:
        lines = [*_DROPPINGS, *map(literal, self._ignored), *self._kept]
        self._excludes = os.fsencode("\n".join(lines) + "\n")
        (self._own / "info/exclude").write_bytes(self._excludes)

    def _git(self, *args: str, feed: bytes = b"") -> bytes:
        self._index.save()
        if self._head != (head := self.commit or "ref: refs/heads/unused"):
            (self._own / "HEAD").unlink(missing_ok=True)
            (self._own / "HEAD").write_text(f"{head}\n")
            self._head = head
        return git(*args, env=self._env, cwd=self.root, feed=feed)
