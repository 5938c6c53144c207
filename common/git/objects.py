"""Reads and writes git objects without starting a process for each."""

import hashlib
import os
import re
import threading
import zlib
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from common.git.command import GitError, private

FOLDER, LINK, SUBMODULE = b"40000", b"120000", b"160000"

_TREE_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
_RECENT_TREES = 256


class TreeEntry(NamedTuple):
    mode: bytes
    sha: bytes


Tree = dict[bytes, TreeEntry]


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
        # Callers share the trees, so one that changes a tree copies it first.
        self.tree = lru_cache(_RECENT_TREES)(self._tree)
        self.tree_of = lru_cache(_RECENT_TREES)(self._tree_of)

    def read(self, sha: bytes) -> bytes:
        if (data := self._read_loose(sha)) is not None:
            return data
        with self._pipe:
            try:
                return self._git.get_object_data(sha.hex())[3]
            except (ValueError, OSError) as error:
                self._git.clear_cache()
                raise GitError(f"git cannot read the object {sha.hex()}: {error}") from error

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
        return sha

    def write_tree(self, tree: Tree) -> bytes:
        # Git sorts a folder as if its name ended in a slash.
        order = sorted(tree, key=lambda name: name + b"/" if tree[name].mode == FOLDER else name)
        rows = [b"%s %s\0%s" % (tree[name].mode, name, tree[name].sha) for name in order]
        return self.write("tree", b"".join(rows))

    def write_commit(
        self, tree: bytes, parent: str, author: str, at: int, message: str, committer: str = ""
    ) -> str:
        people = f"author {author} {at} +0000\ncommitter {committer or author} {at} +0000"
        text = f"tree {tree.hex()}\nparent {parent}\n{people}\n\n{message}\n"
        return self.write("commit", text.encode()).hex()

    def close(self) -> None:
        with self._pipe:
            self._git.clear_cache()

    def _tree(self, sha: bytes) -> Tree:
        return {name: TreeEntry(mode, to) for mode, name, to in _TREE_ENTRY.findall(self.read(sha))}

    def _tree_of(self, commit: str) -> bytes:
        return bytes.fromhex(self.read(bytes.fromhex(commit))[5:45].decode())

    def _loose(self, sha: bytes) -> str:
        return f"{self._folder}/{sha[:1].hex()}/{sha[1:].hex()}"

    def _read_loose(self, sha: bytes) -> bytes | None:
        try:
            with open(self._loose(sha), "rb", buffering=0) as file:
                return zlib.decompress(file.read()).partition(b"\0")[2]
        except (OSError, zlib.error):
            return None
