"""Reads and writes git objects without starting a process for each."""

import io
import re
import threading
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from common.git.command import GitError, private

FOLDER = b"40000"

_TREE_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)


class Entry(NamedTuple):
    mode: bytes
    sha: bytes


Tree = dict[bytes, Entry]


class Objects:
    def __init__(self, git_dir: Path) -> None:
        # Importing GitPython takes a tenth of a second, which commands that only read skip.
        import git
        import gitdb

        self._git = git.Git(git_dir)
        self._git.update_environment(**private(git_dir), GIT_OBJECT_DIRECTORY=f"{git_dir}/objects")
        self._loose = gitdb.LooseObjectDB(str(git_dir / "objects"))
        self._stream = gitdb.IStream
        self._pipe = threading.Lock()
        self.tree = lru_cache(256)(self._read_tree)

    def read(self, sha: bytes) -> bytes:
        with self._pipe:
            try:
                return self._git.get_object_data(sha.hex())[3]
            except (ValueError, OSError) as error:
                self._git.clear_cache()
                raise GitError(f"git cannot read the object {sha.hex()}: {error}") from error

    def write(self, kind: str, data: bytes) -> bytes:
        sha: bytes = self._loose.store(self._stream(kind, len(data), io.BytesIO(data))).binsha
        return sha

    def tree_of(self, commit: str) -> bytes:
        return bytes.fromhex(self.read(bytes.fromhex(commit))[5:45].decode())

    def write_tree(self, tree: Tree) -> bytes:
        # Git sorts a folder as if its name ended in a slash.
        order = sorted(tree, key=lambda name: name + b"/" if tree[name].mode == FOLDER else name)
        return self.write(
            "tree", b"".join(b"%s %s\0%s" % (tree[n][0], n, tree[n][1]) for n in order)
        )

    def write_commit(self, tree: bytes, parent: str, author: str, at: int, message: str) -> str:
        who = f"{author} {at} +0000"
        text = f"tree {tree.hex()}\nparent {parent}\nauthor {who}\ncommitter {who}\n\n{message}\n"
        return self.write("commit", text.encode()).hex()

    def close(self) -> None:
        with self._pipe:
            self._git.clear_cache()

    def _read_tree(self, sha: bytes) -> Tree:
        """Cached, so a caller that changes the result copies it first."""
        return {name: Entry(mode, to) for mode, name, to in _TREE_ENTRY.findall(self.read(sha))}
