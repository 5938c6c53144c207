"""Reads git metadata that a command may have written, without running git on it.

No link is followed and every read has a limit. No command runs meanwhile, so nothing can change
between a check and the read that follows it.
"""

import hashlib
import os
import re
import stat
import zlib
from pathlib import Path

_SMALL_FILE, _PACKED_REFS = 4096, 16_000_000
_SHA = re.compile(rb"[0-9a-f]{40}")
_LOOSE_HEADER = re.compile(rb"[a-z]+ (\d{1,12})\0")


def status(root: Path, path: bytes) -> os.stat_result | None:
    """What is at a path below `root`. None if there is nothing, or the way there has a link."""
    folder, name = os.path.split(os.path.join(os.path.realpath(bytes(root)), path))
    if path.startswith(b"/") or name == b".." or os.path.realpath(folder) != folder:
        return None
    try:
        return os.lstat(os.path.join(folder, name))
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_folder(root: Path, path: bytes) -> bool:
    found = status(root, path)
    return found is not None and stat.S_ISDIR(found.st_mode)


def read(root: Path, path: bytes, limit: int) -> bytes | None:
    """The first `limit` bytes of a regular file."""
    found = status(root, path)
    if not (found and stat.S_ISREG(found.st_mode)):
        return None
    with open(os.path.join(bytes(root), path), "rb") as file:
        return file.read(min(limit, found.st_size))


def git_dir_of(root: Path, folder: bytes) -> bytes | None:
    """The git directory of the repository at `folder`, if both lie below `root`."""
    found = os.path.join(folder, b".git")
    if (pointer := read(root, found, _SMALL_FILE)) and b"\0" not in pointer:
        real = os.path.realpath(bytes(root))
        target = os.path.join(real, folder, pointer.removeprefix(b"gitdir: ").strip())
        found = os.path.relpath(target, real)
    return found if is_folder(root, found) else None


def common_dir(root: Path, git_dir: bytes) -> bytes:
    """Where the branches and objects are, which linked worktrees share."""
    named = (read(root, git_dir + b"/commondir", _SMALL_FILE) or b"").strip().replace(b"\0", b"")
    real = os.path.realpath(bytes(root))
    return os.path.relpath(os.path.join(real, git_dir, named), real)


def head(root: Path, folder: bytes) -> bytes | None:
    """The commit that the repository at `folder` has checked out."""
    if (git_dir := git_dir_of(root, folder)) is None:
        return None
    found = (read(root, git_dir + b"/HEAD", _SMALL_FILE) or b"").strip()
    if found.startswith(b"ref: refs/") and b"\0" not in found:
        name, shared = found.removeprefix(b"ref: "), common_dir(root, git_dir)
        found = (read(root, shared + b"/" + name, _SMALL_FILE) or b"").strip()
        if not found:
            packed = read(root, shared + b"/packed-refs", _PACKED_REFS) or b""
            before, there, _ = packed.partition(b" " + name + b"\n")
            found = before[-40:] if there else b""
    return sha_from(found)


def sha_from(text: bytes) -> bytes | None:
    return bytes.fromhex(text.decode()) if _SHA.fullmatch(text) else None


def loose_size(root: Path, sha: bytes) -> int | None:
    """The size that a loose object in `root`'s own repository claims to have."""
    header = _LOOSE_HEADER.match(_inflated(root, sha, 32))
    return int(header[1]) if header else None


def loose(root: Path, kind: bytes, sha: bytes, limit: int) -> bytes | None:
    """A loose object's contents, if they are within the limit and are what its name says."""
    size = loose_size(root, sha)
    if size is None or size > limit:
        return None
    header = b"%s %d\0" % (kind, size)
    stored = _inflated(root, sha, len(header) + size)
    genuine = stored.startswith(header) and hashlib.sha1(stored).digest() == sha
    return stored[len(header) :] if genuine else None


def _inflated(root: Path, sha: bytes, size: int) -> bytes:
    path = f".git/objects/{sha[:1].hex()}/{sha[1:].hex()}".encode()
    try:
        return zlib.decompressobj().decompress(read(root, path, 2 * size + 1024) or b"", size)
    except zlib.error:
        return b""
