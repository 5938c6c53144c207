"""The `.git` inside a worktree: a throwaway for a command's own `git add`, `log` and `commit`.

It borrows the cache's objects. The host's git never runs on it, and what a command staged there
is read as untrusted input.
"""

import os
from pathlib import Path
from typing import NamedTuple

from common.base import files
from common.domain.mission.run_spec import NOBODY, Tag
from common.git import untrusted
from common.git.cache import Cache
from common.git.command import GitError
from common.git.index import Index, Staged, parse

# Installing Git LFS turns its filter on for the whole machine, and it would want to download.
_CONFIG = """\
[core]
	quotePath = false
	abbrev = {abbrev}
[gc]
	auto = 0
[filter "lfs"]
	process =
	required = false
"""
_MOST_INDEX_BYTES, _MOST_RULE_BYTES = 256_000_000, 1_000_000
_MOST_OWN_COMMITS, _MOST_COMMIT_BYTES = 1000, 100_000


class GuestSettings(NamedTuple):
    """What makes git answer in a worktree as it does in the user's repository."""

    tags: tuple[Tag, ...] = ()
    abbrev: int = 7
    user: str = NOBODY


class Staging(NamedTuple):
    """What commands have told the guest about the next commit."""

    # The entries that differ from the base's. None for one that was removed.
    entries: dict[bytes, Staged | None]
    # `info/exclude`, if it was edited.
    excludes: bytes = b""
    # `git rm -r --cached .` is how people have the next `git add` start from nothing.
    emptied: bool = False

    def __bool__(self) -> bool:
        return bool(self.entries or self.excludes)

    def says_the_same_as(self, other: "Staging") -> bool:
        """A mere `git status` refreshes the times in the index."""
        one, two = (
            {path: staged and (staged.entry, staged.kind) for path, staged in side.entries.items()}
            for side in (self, other)
        )
        return one == two and self.excludes == other.excludes


class Guest:
    def __init__(self, root: Path, cache: Cache) -> None:
        self._root, self._folder, self._cache = root, root / ".git", cache
        # What it was made from, while no command has touched it.
        self._makings: tuple[bytes, bytes, GuestSettings] | None = None
        self._base, self._excludes = "", b""
        # The checksum of the index when it was last read or written, and what it held.
        self._checksum = b""
        self._entries: dict[bytes, Staged | None] = {}

    def note_touched(self) -> None:
        self._makings = None

    def discard_if_touched(self) -> None:
        if self._makings is None:
            files.remove(self._folder)

    def show(self, base: str, index: Index, excludes: bytes, likeness: GuestSettings) -> None:
        """Make it a repository that has `base` checked out, and this index."""
        makings = excludes, self._cache.shallow(), likeness
        if self._makings != makings:
            make(self._folder, self._cache, *makings)
        # Overwritten in place: ext4 starts a write to disk for each file that is emptied and
        # refilled.
        for name in ("HEAD", "index"):
            flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW
            descriptor = os.open(self._folder / name, flags, 0o666)
            try:
                if name == "HEAD":
                    os.write(descriptor, f"{base}\n".encode())
                else:
                    self._checksum = index.copy_to(descriptor)
            finally:
                os.close(descriptor)
        self._makings, self._base, self._excludes, self._entries = makings, base, excludes, {}

    def reread(self) -> None:
        """For an index that was shown with more than the base in it."""
        self._makings, self._checksum = None, b""

    def staging(self) -> Staging:
        """Nothing, if a command has removed the repository or put one of its own there."""
        if self._makings or not untrusted.status(self._root, b".git/objects/info/alternates"):
            return Staging({})
        data = untrusted.read(self._root, b".git/index", _MOST_INDEX_BYTES)
        if data is None:
            self._checksum, self._entries = b"", {}
        elif data[-20:] != self._checksum or not any(self._checksum):
            self._entries, self._checksum = self._differences(data), data[-20:]
        excludes = untrusted.read(self._root, b".git/info/exclude", _MOST_RULE_BYTES) or b""
        emptied = int.from_bytes(data[8:12]) == 0 and len(self._entries) > 1 if data else False
        return Staging(self._entries, b"" if excludes == self._excludes else excludes, emptied)

    def commits_on_base(self) -> int | None:
        """How many commits of the command's own HEAD is ahead. None if it has left the base."""
        commit = untrusted.head(self._root, b"")
        for count in range(_MOST_OWN_COMMITS):
            if commit is None or commit.hex() == self._base:
                return count if commit else None
            text = untrusted.loose(self._root, b"commit", commit, _MOST_COMMIT_BYTES) or b""
            parent = text[53:93] if text[46:53] == b"parent " else b""
            commit = untrusted.sha_from(parent)
        return None

    def _differences(self, index: bytes) -> dict[bytes, Staged | None]:
        try:
            staged = parse(index)
        except ValueError as error:
            raise GitError(f"the worktree's .git/index cannot be used: {error}") from error
        base = self._cache.entries(self._base)
        edited = {
            path: now
            for path, now in staged.items()
            if now.kind != "ordinary" or now.entry != base.get(path)
        }
        return {**dict.fromkeys(base.keys() - staged.keys()), **edited}


def identity_settings(user: str) -> str:
    quoted = user.replace("\\", "\\\\").replace('"', '\\"')
    name, _, email = quoted.removesuffix(">").partition(" <")
    return f'[user]\n\tname = "{name}"\n\temail = "{email}"\n'


def make(
    folder: Path, cache: Cache, excludes: bytes, shallow: bytes, likeness: GuestSettings
) -> None:
    """A git directory that lacks only its HEAD and its index."""
    files.remove(folder)
    for inner in ("objects/info", "refs", "info"):
        (folder / inner).mkdir(parents=True)
    config = _CONFIG.format(abbrev=likeness.abbrev) + identity_settings(likeness.user)
    (folder / "config").write_bytes(config.encode())
    (folder / "objects/info/alternates").write_bytes(bytes(cache.path / "objects") + b"\n")
    (folder / "info/exclude").write_bytes(excludes)
    if shallow:
        (folder / "shallow").write_bytes(shallow)
    refs = ""
    for tag in likeness.tags:
        target = cache.objects.write("tag", tag.annotation).hex() if tag.annotation else tag.commit
        refs += f"{target} refs/tags/{tag.name}\n"
    if refs:
        (folder / "packed-refs").write_bytes(refs.encode())
