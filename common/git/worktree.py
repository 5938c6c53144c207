"""A worktree that is reused from task to task.

It has two git directories. The host's lies outside the worktree, where no command can write, and
is the only one that the host's git ever reads. The `.git` inside is a throwaway for the command's
own `git diff`, `log` and `commit`; it borrows the cache's objects, and nothing trusts it.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from common import files
from common.git.cache import Cache
from common.git.command import git, names, private
from common.scope import literal

# What tools leave behind is never part of a change, even where no .gitignore says so.
_DROPPINGS = ("__pycache__/", "*.py[co]", ".*_cache/", ".coverage", ".hypothesis/", "node_modules/")
_SNAPSHOT_AUTHOR = "nightcrew <nightcrew@localhost>"
_GUEST_CONFIG = """\
[core]
	quotePath = false
[diff]
	ignoreSubmodules = all
[user]
	name = nightcrew
	email = nightcrew@localhost
[gc]
	auto = 0
"""


class Worktree:
    def __init__(self, cache: Cache, folder: Path, ignored: tuple[str, ...] = ()) -> None:
        self.root = folder / "tree"
        self.cache, self._own = cache, folder / "git"
        self._ignored = ignored
        self._kept: list[str] = []
        self._env = private(self._own) | {
            "GIT_WORK_TREE": str(self.root),
            "GIT_OBJECT_DIRECTORY": str(cache.path / "objects"),
        }
        # The commit that the work started from, and the one that the files were last known as.
        self.base = self.commit = ""
        for path in (self.root, self._own / "refs", self._own / "info"):
            path.mkdir(parents=True)
        (self._own / "HEAD").write_text("ref: refs/heads/unused\n")
        self._write_excludes()

    def reset(self, base: str, *, keep_ignored: bool) -> None:
        files.remove(self.root / ".git")
        self.restore(base, keep_ignored=keep_ignored)
        self.base = base
        self._lend_git()

    def restore(self, commit: str, *, keep_ignored: bool = True) -> None:
        """Make the files those of `commit`. To a command, they are edits on top of the base."""
        used = bool(self.commit)
        self._git("read-tree", "--reset", "-u", commit)
        self._now_at(commit)
        # Git leaves an empty folder for a submodule, where the sandbox may need to put a link.
        for name in self._ignored:
            if os.path.realpath(self.root / name) == str(self.root / name):
                with suppress(OSError):
                    (self.root / name).rmdir()
        if used and keep_ignored:
            self._git("clean", "-ffdq")
        elif used:
            self._git("clean", "-ffdqx", *(f"--exclude={pattern}" for pattern in self._kept))

    def snapshot(self, label: str, vet: Callable[[list[str]], None] | None = None) -> str:
        """All that the worktree holds, as one commit on the base, or the base if they are equal.

        `vet` gets the new and edited paths first, and can raise to keep them out of git.
        """
        gone, present = self._dirty()
        if not gone and not present:
            return self.commit
        if vet:
            vet(present)
        for flags, paths in ((["--force-remove"], gone), (["--add", "--replace"], present)):
            if paths:
                listing = b"".join(os.fsencode(path) + b"\0" for path in paths)
                self._git("update-index", *flags, "-z", "--stdin", feed=listing)
        tree, objects = bytes.fromhex(self._git("write-tree").decode()), self.cache.objects
        if tree == objects.tree_of(self.base):
            return self._now_at(self.base)
        commit = objects.write_commit(tree, self.base, _SNAPSHOT_AUTHOR, 0, label)
        self.cache.mark_complete(commit)
        return self._now_at(commit)

    def keep_untracked(self) -> None:
        """After set-up: what it made stays through resets, and is part of no change."""
        made = names(self._git("ls-files", "-z", "--others", "--directory"))
        # Python trusts compiled files by size and second, which a reset can make a lie.
        lasting = (name for name in made if "__pycache__" not in name and "\n" not in name)
        self._kept = [literal(name.rstrip("/")) for name in lasting]
        self._write_excludes()

    def forget_untracked(self) -> None:
        self._kept = []
        self._write_excludes()

    def _dirty(self) -> tuple[list[str], list[str]]:
        options = ("--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all")
        lines = names(self._git("status", *options))
        # Git lists a repository made inside the worktree as a folder. Its files are what counts.
        if nested := [line[3:] for line in lines if line.endswith("/")]:
            for folder in nested:
                files.remove(self.root / folder / ".git")
            lines = [line for line in names(self._git("status", *options)) if line[-1] != "/"]
        gone = [line[3:] for line in lines if line[1] == "D"]
        present = (line[3:] for line in lines if line[1] not in " D")
        return gone, [path for path in present if not self._as_committed(path)]

    def _as_committed(self, path: str) -> bool:
        """Git calls an untouched file modified if its line ends predate `.gitattributes`."""
        entry, file = self.cache.entry(self.commit, path), self.root / path
        status = file.lstat()
        mode = b"100755" if status.st_mode & stat.S_IXUSR else b"100644"
        if not (entry and entry.mode == mode and stat.S_ISREG(status.st_mode)):
            return False
        with file.open("rb") as opened:
            header = b"blob %d\0" % status.st_size
            return hashlib.file_digest(opened, lambda: hashlib.sha1(header)).digest() == entry.sha

    def _now_at(self, commit: str) -> str:
        self.commit = commit
        (self._own / "HEAD").write_text(f"{commit}\n")
        return commit

    def _write_excludes(self) -> None:
        lines = [*_DROPPINGS, *map(literal, self._ignored), *self._kept]
        (self._own / "info/exclude").write_bytes(os.fsencode("\n".join(lines) + "\n"))

    def _lend_git(self) -> None:
        guest = self.root / ".git"
        for folder in ("objects/info", "refs", "info"):
            (guest / folder).mkdir(parents=True)
        (guest / "HEAD").write_text(f"{self.base}\n")
        (guest / "config").write_text(_GUEST_CONFIG)
        (guest / "objects/info/alternates").write_bytes(bytes(self.cache.path / "objects") + b"\n")
        if shallow := self.cache.shallow():
            (guest / "shallow").write_bytes(shallow)
        for name in ("index", "info/exclude"):
            shutil.copy2(self._own / name, guest / name)

    def _git(self, *args: str, feed: bytes = b"") -> bytes:
        return git(*args, env=self._env, cwd=self.root, feed=feed)
