"""The user's repository. It is read at the start, and gains one branch."""

import io
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

from common.base.errors import NightcrewError
from common.domain.mission.run_spec import NOBODY, Tag
from common.git.command import GitError, as_the_user, git, names

_NO_COMMIT = "0" * 40
_UNPACK_LIMIT = 100
# By default git leaves refs and loose objects to be lost in a power cut.
_SYNCED = ("-c", "core.fsync=committed,reference", "-c", "core.fsyncMethod=batch")


class TagTarget(NamedTuple):
    commit: str
    # The id of the tag object, if there is one that names the commit itself.
    annotation: str | None


class Repository:
    def __init__(self, folder: Path, url: str | None = None) -> None:
        """The repository that holds `folder`, which may be nightcrew's copy of `url`."""
        self._env, self.root = as_the_user(folder, url), folder
        if not folder.is_dir():
            raise NightcrewError(f"{folder} is not a folder. Correct repo.path.")
        try:
            common, bare = self._lines("rev-parse", "--git-common-dir", "--is-bare-repository")
        except GitError as error:
            if "safe.bareRepository" in str(error):
                raise NightcrewError(
                    f"{folder} is a bare repository, which your safe.bareRepository keeps git "
                    "from using. Name it in repo.url, or set repo.path to a checkout."
                ) from None
            if "not a git repository" not in str(error):
                raise
            raise NightcrewError(
                f"{folder} is not in a git repository. Run `git init` there and commit, "
                "or set repo.path."
            ) from None
        self.git_dir = (folder / common).resolve()
        self.bare = bare == "true"
        if not self.bare:
            self.root = Path(self._text("rev-parse", "--show-toplevel"))

    def shell_command(self) -> str:
        """How the user runs git on this repository, from the current folder."""
        if not self.bare and Path.cwd().is_relative_to(self.root):
            return "git"
        named = self.bare and self._text("config", "safe.bareRepository", fine=(0, 1)) == "explicit"
        return shlex.join(["git", "--git-dir" if named else "-C", str(self.root)])

    def commit(self, revision: str) -> str | None:
        name = f"{revision}^{{commit}}"
        found = self._text("rev-parse", "--verify", "-q", "--end-of-options", name, fine=(0, 1))
        if found and len(found) != len(_NO_COMMIT):
            raise NightcrewError(
                f"{self.root} uses SHA-256 object names, which nightcrew does not support. "
                "Work on a SHA-1 copy (`git fast-export --all`, then `git fast-import`)."
            )
        return found or None

    def tracked(self, commit: str, below: tuple[str, ...] = ()) -> list[str]:
        options = ("-r", "-z", "--full-tree", "--name-only")
        return names(self._git("--literal-pathspecs", "ls-tree", *options, commit, "--", *below))

    def trees(self, commit: str) -> list[str]:
        """The ids of the commit's folders."""
        listing = self._objects([commit], "--no-object-names", "--filter=blob:none")
        return listing.decode().split()[1:]

    def submodules(self, commit: str) -> dict[str, str]:
        """The commit that each submodule should be at, by its path."""
        if self.read(commit, ".gitmodules") is None:
            return {}
        rows = (row.split("\t", 1) for row in names(self._git("ls-tree", "-r", "-z", commit)))
        return {path: entry.split()[2] for entry, path in rows if entry.startswith("160000")}

    def uses_lfs(self, commit: str) -> bool:
        options = ("-l", "--fixed-strings", "--no-recurse-submodules", "-e", "filter=lfs")
        rules = ":(top,glob)**/.gitattributes"
        return bool(self._git("grep", *options, commit, "--", rules, fine=(0, 1)))

    def read(self, commit: str, path: str) -> bytes | None:
        """A tracked file's contents. Links are followed within the repository only."""
        asked = os.fsencode(f"{commit}:{path}\n")
        answer = self._git("cat-file", "--batch", "--follow-symlinks", feed=asked)
        header, _, contents = answer.partition(b"\n")
        return contents[:-1] if header.split()[1:2] == [b"blob"] else None

    def uncommitted(self) -> list[str]:
        if self.bare:
            return []
        options = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=all")
        return [line[3:] for line in names(self._git("status", *options))]

    def identity(self) -> tuple[str, str]:
        """The author and the committer that git would use. Either stands in for the other."""
        found = (
            self._text("var", f"GIT_{who}_IDENT", fine=(0, 128)) for who in ("AUTHOR", "COMMITTER")
        )
        author, committer = (re.sub(r"[\ud800-\udfff]| \d+ \S+$", "", text) for text in found)
        return author or committer or NOBODY, committer or author or NOBODY

    def signed(self, commit: bytes, objects: Path) -> str:
        """Sign a commit object as the user's settings say. It and its tree are in `objects`."""
        header, _, message = commit.partition(b"\n\n")
        fields = dict(os.fsdecode(line).split(" ", 1) for line in header.split(b"\n"))
        env = self._env | {"GIT_OBJECT_DIRECTORY": str(objects)}
        for who in ("author", "committer"):
            name, _, rest = fields[who].partition(" <")
            email, _, date = rest.partition("> ")
            parts = {"NAME": name, "EMAIL": email, "DATE": f"@{date}"}
            env |= {f"GIT_{who.upper()}_{part}": value for part, value in parts.items()}
        parent = ("-p", fields["parent"]) if "parent" in fields else ()
        command = ("-c", "i18n.commitEncoding=UTF-8", "commit-tree", "-S", *parent, fields["tree"])
        return git(*command, env=env, cwd=self.root, feed=message).decode().strip()

    def abbreviation(self, commit: str) -> int:
        return len(self._text("rev-parse", "--short", commit))

    def is_partial(self) -> bool:
        return bool(self._git("config", "--get-regexp", r"^remote\..*\.promisor$", fine=(0, 1)))

    def shallow(self) -> set[str]:
        marks = self.git_dir / "shallow"
        return set(marks.read_text().split() if marks.exists() else ())

    def ancestry(self, commit: str, most: int, *, ordered: bool) -> dict[str, list[str]]:
        """The newest commits, with their parents. To be `ordered`, git reads the whole history."""
        options = (f"-{most}", "--parents", *["--date-order"] * ordered)
        rows = (line.split() for line in self._lines("rev-list", *options, commit, "--"))
        return {child: parents for child, *parents in rows}

    def newest_first(self, commits: Sequence[str]) -> list[str]:
        """Those of these commits that the repository has. A partial clone fetches none."""
        ids = "".join(f"{c}\n" for c in commits if re.fullmatch("[0-9a-f]{40}", c)).encode()
        options = ("--ignore-missing", "--missing=allow-any", "--no-walk", "--stdin")
        return self._git("rev-list", *options, feed=ids).decode().split() if ids else []

    def since(self, old: str, new: str, most: int) -> list[str]:
        """`old`, the commits that `new` has beyond it, and the parents of those."""
        listed = self._lines("rev-list", f"-{most}", "--boundary", new, f"^{old}", "--")
        return [old, *(line.removeprefix("-") for line in listed)]

    def tags(self, commit: str) -> dict[str, TagTarget]:
        """Those in the history of `commit`, by name."""
        fields = "--format=%(refname:lstrip=2) %(objectname) %(type) %(object)"
        found = {}
        for line in self._lines("for-each-ref", fields, f"--merged={commit}", "refs/tags"):
            name, sha, kind, target = line.split(" ")
            if kind == "tag":
                found[name] = TagTarget(self.commit(sha) or sha, None)
            else:
                found[name] = TagTarget(target, sha) if kind else TagTarget(sha, None)
        return found

    def annotated(self, tags: dict[str, TagTarget]) -> tuple[Tag, ...]:
        asked = "".join(f"{tag.annotation}\n" for tag in tags.values() if tag.annotation)
        answers = io.BytesIO(
            self._git("cat-file", "--batch", feed=asked.encode()) if asked else b""
        )

        def next_answer() -> bytes:
            return answers.read(int(answers.readline().split()[2]) + 1)[:-1]

        return tuple(
            Tag(name, tag.commit, next_answer() if tag.annotation else b"")
            for name, tag in tags.items()
        )

    def describe(self, commit: str, options: tuple[str, ...]) -> str:
        """The name of the nearest tag. Empty if there is none."""
        return self._text("describe", "--abbrev=0", *options, commit, fine=(0, 128))

    def pack(
        self,
        commits: list[str],
        into: IO[bytes],
        beyond: Sequence[str] = (),
        bare: Sequence[str] = (),
    ) -> None:
        """All that these commits hold, less all that those of `beyond` hold.

        The `bare` objects go in without what they refer to.
        """
        listing = self._objects(commits) + "".join(f"{commit}\n" for commit in bare).encode()
        if beyond:
            known = set(self._objects(beyond, "--no-object-names").split())
            listing = b"".join(row for row in listing.splitlines(True) if row[:40] not in known)
        git("pack-objects", "--stdout", "-q", env=self._env, cwd=self.root, feed=listing, into=into)

    def unpack(self, pack: IO[bytes]) -> None:
        """Like a fetch, this keeps a pack of many objects whole."""
        pack.seek(8)
        many = int.from_bytes(pack.read(4)) >= _UNPACK_LIMIT
        pack.seek(0)
        command = ("index-pack", "--stdin", "--fix-thin") if many else ("unpack-objects", "-q")
        self._git(*_SYNCED, *command, feed=pack)

    def push_url(self, remote: str) -> str | None:
        """It may hold a password."""
        return self._text("remote", "get-url", "--push", "--", remote, fine=(0, 2, 128)) or None

    def branch(self, name: str) -> str | None:
        return self.commit(f"refs/heads/{name}")

    def current_branch(self) -> str | None:
        return self._text("branch", "--show-current") or None

    def holds(self, branch: str, commit: str) -> bool:
        return bool(self._git("for-each-ref", "--contains", commit, f"refs/heads/{branch}"))

    def differences(self, old: str, new: str) -> bytes:
        """Each path that differs, with the ids of its contents on both sides."""
        return self._git("diff-tree", "-r", "-z", "--no-renames", "--no-abbrev", old, new)

    def branch_in_the_way(self, name: str) -> str | None:
        """Git cannot have both the branches `a` and `a/b`."""
        top = name.partition("/")[0]
        others = self._lines("for-each-ref", "--format=%(refname:lstrip=2)", f"refs/heads/{top}")
        return next((b for b in others if b == top or b.startswith(f"{name}/")), None)

    def checked_out_at(self, branch: str) -> str | None:
        """The folder of a worktree that is on `branch`."""
        for block in self._text("worktree", "list", "--porcelain").split("\n\n"):
            lines = block.split("\n")
            if f"branch refs/heads/{branch}" in lines:
                return lines[0].removeprefix("worktree ")
        return None

    def move_branch(self, name: str, new: str, old: str | None) -> None:
        """Fails, and changes nothing, unless the branch is still at `old`."""
        ref = f"refs/heads/{name}"
        self._git(*_SYNCED, "update-ref", "-m", "nightcrew", ref, new, old or _NO_COMMIT)

    def keep(self, branch: str, commit: str) -> str:
        """Make a ref, which is no branch, for a head that `branch` is about to lose."""
        ref = f"refs/{branch}/replaced/{commit[:12]}"
        self._git(*_SYNCED, "update-ref", ref, commit)
        return ref

    def rename_branch(self, old: str, new: str) -> None:
        self._git("branch", "--move", "--", old, new)

    def _objects(self, commits: Sequence[str], *options: str) -> bytes:
        asked = "".join(f"{commit}\n" for commit in commits).encode()
        return self._git("rev-list", "--objects", *options, "--no-walk", "--stdin", feed=asked)

    def _git(
        self, *args: str, feed: bytes | IO[bytes] = b"", fine: tuple[int, ...] = (0,)
    ) -> bytes:
        return git(*args, env=self._env, cwd=self.root, feed=feed, fine=fine)

    def _text(self, *args: str, fine: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self._git(*args, fine=fine)).removesuffix("\n")

    def _lines(self, *args: str) -> list[str]:
        text = self._text(*args)
        return text.split("\n") if text else []
