"""Reads and writes git objects without starting a process for each."""

import hashlib
import os
import re
import threading
import zlib
from collections import OrderedDict
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from common.git.command import GitError, private

T = TypeVar("T")

FOLDER, LINK, SUBMODULE = b"40000", b"120000", b"160000"

_TREE_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
# What was just written or read is often wanted again, to compare it or to undo it.
_RECENT_OBJECTS, _RECENT_TREES, _LARGEST_RECENT = 128, 256, 128_000


class TreeEntry(NamedTuple):
    mode: bytes
    sha: bytes


Tree = dict[bytes, TreeEntry]


class _Recent(Generic[T]):
    """The values that were last put in. Threads may share it."""

    def __init__(self, most: int) -> None:
        self._values: OrderedDict[bytes, T] = OrderedDict()
        self._most, self._changing = most, threading.Lock()

    def get(self, sha: bytes) -> T | None:
        return self._values.get(sha)

    def put(self, sha: bytes, value: T) -> None:
        with self._changing:
            self._values[sha] = value
            self._values.move_to_end(sha)
            if len(self._values) > self._most:
                self._values.popitem(last=False)


def blob_name(data: bytes) -> bytes:
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).digest()


class Objects:
    def __init__(self, git_dir: Path) -> None:
        # Importing GitPython takes a tenth of a second, which commands that only read skip.
        import git

        self._git = git.Git(git_dir)
        self._git.update_environment(**private(git_dir), GIT_OBJECT_DIRECTORY=f"{git_dir}/objects")
        self._folder = str(git_dir / "objects")
        self._pipe = threading.Lock()
        self._recent, self._trees = _Recent[bytes](_RECENT_OBJECTS), _Recent[Tree](_RECENT_TREES)

    def read(self, sha: bytes) -> bytes:
        if (data := self._recent.get(sha) or self._read_loose(sha)) is not None:
            return self._remember(sha, data)
        with self._pipe:
            try:
                data = self._git.get_object_data(sha.hex())[3]
            except (ValueError, OSError) as error:
                self._git.clear_cache()
                raise GitError(f"git cannot read the object {sha.hex()}: {error}") from error
        return self._remember(sha, data)

    def blob(self, sha: bytes) -> bytes | None:
        """For a name that may be of nothing, or of another kind of object."""
        try:
            data = self.read(sha)
        except GitError:
            return None
        return data if blob_name(data) == sha else None

    def write(self, kind: str, data: bytes) -> bytes:
        """As a loose object, which appears whole or not at all."""
        stored = b"%s %d\0%s" % (kind.encode(), len(data), data)
        sha = hashlib.sha1(stored).digest()
        path = self._loose(sha)
        if not os.path.exists(path):
            draft = f"{path[:-38]}tmp_obj_{os.urandom(6).hex()}"
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            try:
                descriptor = os.open(draft, flags, 0o444)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                descriptor = os.open(draft, flags, 0o444)
            with open(descriptor, "wb") as file:
                file.write(zlib.compress(stored, 1))
            os.rename(draft, path)
        self._remember(sha, data)
        return sha

    def tree(self, sha: bytes) -> Tree:
        """Cached, so a caller that changes the result copies it first."""
        if (tree := self._trees.get(sha)) is None:
            found = _TREE_ENTRY.findall(self.read(sha))
            tree = {name: TreeEntry(mode, to) for mode, name, to in found}
        self._trees.put(sha, tree)
        return tree

    def tree_of(self, commit: str) -> bytes:
        return bytes.fromhex(self.read(bytes.fromhex(commit))[5:45].decode())

    def write_tree(self, tree: Tree) -> bytes:
        # Git sorts a folder as if its name ended in a slash.
        order = sorted(tree, key=lambda name: name + b"/" if tree[name].mode == FOLDER else name)
        sha = self.write(
            "tree", b"".join([b"%s %s\0%s" % (tree[n][0], n, tree[n][1]) for n in order])
        )
        self._trees.put(sha, tree)
        return sha

    def write_commit(
        self, tree: bytes, parent: str, author: str, at: int, message: str, committer: str = ""
    ) -> str:
        people = f"author {author} {at} +0000\ncommitter {committer or author} {at} +0000"
        text = f"tree {tree.hex()}\nparent {parent}\n{people}\n\n{message}\n"
        return self.write("commit", text.encode()).hex()

    def close(self) -> None:
        with self._pipe:
            self._git.clear_cache()

    def _loose(self, sha: bytes) -> str:
        return f"{self._folder}/{sha[:1].hex()}/{sha[1:].hex()}"

    def _read_loose(self, sha: bytes) -> bytes | None:
        try:
            with open(self._loose(sha), "rb", buffering=0) as file:
                return zlib.decompress(file.read()).partition(b"\0")[2]
        except (OSError, zlib.error):
            return None

    def _remember(self, sha: bytes, data: bytes) -> bytes:
        if len(data) <= _LARGEST_RECENT:
            self._recent.put(sha, data)
        return data
