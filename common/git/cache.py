"""A run's private bare repository on this host, shared by the processes that have this home."""

import hashlib
import os
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from common.base import files
from common.domain.mission.run_spec import Source
from common.domain.mission.task import Change
from common.git.command import git, names, private
from common.git.objects import FOLDER, SUBMODULE, Objects, TreeEntry
from common.git.trees import TreeEdit, edits, entry_at

# A base that is built on this many others is fetched whole, since git slows down with each pack.
MOST_PACKS = 30
_REMEMBERED_CHANGES = 8192


class FileStat(NamedTuple):
    path: str
    added: int
    removed: int


class Cache:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._env = private(path)
        self._objects: Objects | None = None
        self._borrowed: list[str] = []
        self._opening = threading.Lock()
        # A search stacks the same changes many times. Callers share the lists, and only read them.
        self.remembered_edits = lru_cache(_REMEMBERED_CHANGES)(self.edits)
        for folder in ("objects/pack", "refs", "complete"):
            (path / folder).mkdir(parents=True, exist_ok=True)
        self.touch()
        if not (path / "HEAD").exists():
            files.replace_with(path / "HEAD", b"ref: refs/heads/unused\n")

    @property
    def objects(self) -> Objects:
        with self._opening:
            self._objects = self._objects or Objects(self.path)
            return self._objects

    def touch(self) -> None:
        """A cache that has not been touched for days is removed."""
        with suppress(OSError):
            os.utime(self.path)

    def has(self, commit: str) -> bool:
        """A commit's own object proves nothing: whoever was unpacking it may have been killed."""
        return os.path.exists(f"{self.path}/complete/{commit}")

    def mark_complete(self, commit: str) -> None:
        os.close(os.open(f"{self.path}/complete/{commit}", os.O_CREAT | os.O_WRONLY, 0o666))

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

    def pack_changes(self, changes: Iterable[Change], into: IO[bytes]) -> None:
        """What someone who has all their bases needs for these changes."""
        wanted = "".join(f"{change.commit}\n^{change.base}\n" for change in changes).encode()
        self._git("pack-objects", "--revs", "--stdout", "-q", feed=wanted, into=into)

    def unpack(self, commit: str, pack: IO[bytes], *, large: bool) -> None:
        """Small packs become loose objects, as git slows down with thousands of pack files."""
        pack.seek(0)
        if large:
            self.note_base(commit, [*self._borrowed, self._index(pack)])
        else:
            self._git("unpack-objects", "-q", feed=pack)
        self.mark_complete(commit)

    def borrow(self, commit: str, mark: str | None = None) -> bool:
        """Take a base from the cache of another run on this host, if one has it.

        With the `mark` of an earlier base, take that. A pack of what is new must then follow.
        """
        for found in self.path.parent.glob(f"*/{mark or self.base_mark(commit)}"):
            with suppress(OSError):
                packs = found.read_text().split()
                if mark and len(packs) >= MOST_PACKS:
                    continue
                self._link(found.parent, packs)
                if mark:
                    self._borrowed = packs
                else:
                    self.note_base(commit, packs)
                return True
        return False

    def borrow_pack(self, name: str) -> str | None:
        """Take a shared pack of a base from a cache on this host, and return git's name for it."""
        for found in self.path.parent.glob(f"*/shared-{name}"):
            with suppress(OSError):
                self._link(found.parent, [pack := found.read_text()])
                files.replace_with(self.path / found.name, pack.encode())
                return pack
        return None

    def keep_pack(self, name: str, pack: IO[bytes]) -> str:
        files.replace_with(self.path / f"shared-{name}", (kept := self._index(pack)).encode())
        return kept

    def _index(self, pack: IO[bytes]) -> str:
        return self._git("index-pack", "--stdin", "--fix-thin", feed=pack).split()[1].decode()

    def _link(self, other: Path, packs: list[str]) -> None:
        for name, kind in product(packs, ("pack", "idx")):
            file = f"objects/pack/pack-{name}.{kind}"
            with suppress(FileExistsError):
                os.link(other / file, self.path / file)

    def base_mark(self, commit: str) -> str:
        """The file that names the packs of a base. The same base can come with less history."""
        return f"base-{commit}-{hashlib.sha1(self.shallow()).hexdigest()[:12]}"

    def note_base(self, commit: str, packs: list[str]) -> None:
        files.replace_with(self.path / self.base_mark(commit), " ".join(packs).encode())
        self.mark_complete(commit)

    def edits(self, change: Change) -> list[TreeEdit]:
        old, new = self.objects.tree_of(change.base), self.objects.tree_of(change.commit)
        return list(edits(self.objects, old, new))

    def changed(self, change: Change) -> list[str]:
        return [os.fsdecode(edit.path) for edit in self.edits(change)]

    def diff(self, change: Change, *options: str) -> bytes:
        command = ("diff-tree", "-r", "-M", *(options or ("--patch",)), change.base, change.commit)
        return self._git("-c", "core.quotePath=false", *command)

    def file_stats(self, change: Change) -> dict[str, list[FileStat]]:
        """What each commit from the base on changed. A binary file has no lines."""
        options = ("-z", "--numstat", "--no-renames", "--format=%H")
        stats: dict[str, list[FileStat]] = {}
        commit = ""
        for record in names(self._git("log", *options, f"{change.base}..{change.commit}")):
            match record.lstrip("\n").split("\t", 2):
                case [added, removed, path]:
                    lines = (int(number.replace("-", "0")) for number in (added, removed))
                    stats[commit].append(FileStat(path, *lines))
                case [commit]:
                    stats[commit] = []
                case _:
                    pass
        return stats

    def entry(self, commit: str, path: str) -> TreeEntry | None:
        """What a commit has at a path."""
        return entry_at(self.objects, self.objects.tree_of(commit), os.fsencode(path))

    def contents(self, commit: str, path: str) -> bytes:
        """A regular file's contents, which are empty if there is no such file."""
        found = self.entry(commit, path)
        return self.objects.read(found.sha) if found and found.mode.startswith(b"100") else b""

    def text(self, entry: TreeEntry | None) -> str:
        """Of a file or a link. It is empty for anything else."""
        if entry is None or entry.mode in (SUBMODULE, FOLDER):
            return ""
        return self.objects.read(entry.sha).decode("utf-8-sig", "replace")

    def tracked(self, commit: str) -> list[str]:
        return names(self._git("ls-tree", "-r", "-z", "--name-only", commit))

    def entries(self, commit: str) -> dict[bytes, TreeEntry]:
        """Every file, link and submodule of a commit, by its path."""
        found = {}
        for row in self._git("ls-tree", "-r", "-z", commit).split(b"\0")[:-1]:
            facts, _, path = row.partition(b"\t")
            found[path] = TreeEntry(facts[:6], bytes.fromhex(facts[-40:].decode()))
        return found

    def submodule_paths(self, commit: str) -> set[bytes]:
        """Those that `.gitmodules` declares."""
        options = ("-z", "--no-includes", "--file=-", "--get-regexp", r"^submodule\..*\.path$")
        declared = self.contents(commit, ".gitmodules")
        rows = git(
            "config", *options, env=self._env, cwd=self.path, feed=declared, fine=(0, 1, 128)
        )
        return {row.partition(b"\n")[2] for row in rows.split(b"\0")}

    def attribute(self, commit: str, name: str, paths: list[bytes]) -> list[tuple[bytes, bytes]]:
        """Each path, with the value that the commit's `.gitattributes` files give it."""
        with tempfile.TemporaryDirectory(dir=self.path) as folder:
            env = self._env | {"GIT_INDEX_FILE": f"{folder}/index"}
            git("read-tree", commit, env=env, cwd=self.path)
            asked = b"".join(path + b"\0" for path in paths)
            command = ("check-attr", "--cached", "-z", "--stdin", name)
            words = git(*command, env=env, cwd=self.path, feed=asked).split(b"\0")[:-1]
        return list(zip(words[::3], words[2::3], strict=True))

    def note_source(self, source: Source) -> None:
        """For a base that the run's run spec does not name yet."""
        self.cut_history_at(source.shallow)
        files.replace_with(self.path / f"source-{source.base}", msgspec.json.encode(source))

    def source_at(self, commit: str) -> Source | None:
        note = f"{self.path}/source-{commit}"
        if not os.path.exists(note):
            return None
        return msgspec.json.decode(Path(note).read_bytes(), type=Source)

    def base_under(self, commit: str, base: str) -> str:
        """The user's commit that this one builds on: `base`, or one that is replacing it."""
        line = self._git("rev-list", "--first-parent", commit, f"^{base}").decode().split()
        return next((each for each in line if self.source_at(each)), base)

    def ever_had(self, commit: str, blob: bytes) -> bool:
        """Whether a file had these contents in the commit, or in the history that is here."""
        options = ("-1", "-m", "--format=%H", "--no-patch", f"--find-object={blob.hex()}")
        # History that came from a partial clone has no files, and git stops there.
        return bool(git("log", *options, commit, env=self._env, cwd=self.path, fine=(0, 128)))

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
