"""The user's repository. It is read at the start, and gains one branch."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from common.errors import NightcrewError
from common.git.command import GitError, as_the_user, git, names
from common.git.remote import without_login

# Enough for `git log` to be of use to an agent, without sending a whole history to every host.
HISTORY_COMMITS = 100
_NO_COMMIT = "0" * 40
_UNPACK_LIMIT = 100


class Repository:
    def __init__(self, folder: Path) -> None:
        """The repository that holds `folder`."""
        self._env, self.root = as_the_user(), folder
        if not folder.is_dir():
            raise NightcrewError(f"{folder} is not a folder. Correct repo.path.")
        try:
            common, bare = self._lines("rev-parse", "--git-common-dir", "--is-bare-repository")
        except GitError as error:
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

    @classmethod
    def clone(cls, url: str, folder: Path) -> "Repository":
        """A bare copy of a remote repository, brought up to date. Result branches stay in it."""
        folder.mkdir(parents=True, exist_ok=True)
        git("init", "--quiet", "--bare", env=as_the_user(), cwd=folder)
        clone = cls(folder)
        refs = ("+HEAD:refs/heads/HEAD-of-origin", "+refs/heads/*:refs/remotes/*")
        try:
            clone._git("fetch", "--quiet", "--tags", "--force", "--", url, *refs)
        except GitError as error:
            cause = str(error).partition(f"{folder}: ")[2].replace(url, "repo.url")
            cause = without_login(cause, url)
            raise NightcrewError(f"Cannot fetch repo.url: {cause}\nCorrect repo.url.") from None
        clone._git("symbolic-ref", "HEAD", "refs/heads/HEAD-of-origin")
        return clone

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

    def submodules(self, commit: str) -> dict[str, str]:
        """The commit that each submodule should be at, by its path."""
        if self.read(commit, ".gitmodules") is None:
            return {}
        rows = (row.split("\t", 1) for row in names(self._git("ls-tree", "-r", "-z", commit)))
        return {path: entry.split()[2] for entry, path in rows if entry.startswith("160000")}

    def uses_lfs(self, commit: str) -> bool:
        return b"filter=lfs" in (self.read(commit, ".gitattributes") or b"")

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

    def author(self) -> str | None:
        name, email = (
            self._text("config", f"user.{key}", fine=(0, 1)) for key in ("name", "email")
        )
        name, email = (re.sub(r"[<>\n\ud800-\udfff]", "", part) for part in (name, email))
        return f"{name} <{email}>" if name and email else None

    def recent_history(self, commit: str) -> tuple[list[str], tuple[str, ...]]:
        """The newest commits up to `commit`, and those of them whose parents are left out."""
        # A partial clone would download every file of every older commit.
        partial = self._git("config", "--get-regexp", r"^remote\..*\.promisor$", fine=(0, 1))
        limit = 1 if partial else HISTORY_COMMITS
        rows = [line.split() for line in self._lines("rev-list", f"-{limit}", "--parents", commit)]
        commits = [row[0] for row in rows]
        marks = self.git_dir / "shallow"
        already_cut = marks.read_text().split() if marks.exists() else []
        cut = (row[0] for row in rows if row[0] in already_cut or not set(row) <= set(commits))
        return commits, tuple(cut)

    def pack(self, commits: list[str], into: IO[bytes], beyond: Sequence[str] = ()) -> None:
        """All that these commits hold, less all that those of `beyond` hold."""
        listing = self._git("rev-list", "--objects", "--no-walk", *commits)
        if beyond:
            had = self._git("rev-list", "--objects", "--no-object-names", "--no-walk", *beyond)
            known = set(had.split())
            listing = b"".join(row for row in listing.splitlines(True) if row[:40] not in known)
        git("pack-objects", "--stdout", "-q", env=self._env, cwd=self.root, feed=listing, into=into)

    def unpack(self, pack: IO[bytes]) -> None:
        """Like a fetch, this keeps a pack of many objects whole."""
        pack.seek(8)
        many = int.from_bytes(pack.read(4)) >= _UNPACK_LIMIT
        pack.seek(0)
        command = ("index-pack", "--stdin", "--fix-thin") if many else ("unpack-objects", "-q")
        self._git(*command, feed=pack)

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
        self._git("update-ref", "-m", "nightcrew", f"refs/heads/{name}", new, old or _NO_COMMIT)

    def rename_branch(self, old: str, new: str) -> None:
        self._git("branch", "--move", "--", old, new)

    def _git(
        self, *args: str, feed: bytes | IO[bytes] = b"", fine: tuple[int, ...] = (0,)
    ) -> bytes:
        return git(*args, env=self._env, cwd=self.root, feed=feed, fine=fine)

    def _text(self, *args: str, fine: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self._git(*args, fine=fine)).removesuffix("\n")

    def _lines(self, *args: str) -> list[str]:
        text = self._text(*args)
        return text.split("\n") if text else []
