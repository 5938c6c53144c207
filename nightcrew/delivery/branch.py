"""The result branch in the user's repository, kept as a view of the run's head."""

import itertools
import shlex
from contextlib import suppress

from common.base import files
from common.base.errors import NightcrewError
from common.base.threads import blocking
from common.domain.state.state import State
from common.git.command import GitError
from common.git.repository import Repository
from common.runtime.transfer.bundles import Bundles, Lost
from nightcrew.delivery import rewriting
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder


class Branch:
    def __init__(self, repository: Repository, folder: RunFolder, name: str) -> None:
        self.repository, self.name = repository, name
        # Where nightcrew last put the branch, and where it was about to. Anything else is a
        # person's doing, and is never overwritten.
        self._record = folder.path / "branch"

    def is_ours(self) -> bool:
        """Whether a run on this machine made the branch, whatever has happened to it since."""
        return self._record.exists()

    def require_free(self, base: str | None = None) -> None:
        """Before a new run. A branch of ours that is still at its `base` holds nothing."""
        taken = self.name if (current := self.repository.branch(self.name)) else None
        if taken and self.is_ours():
            if current == base:
                return
            raise NightcrewError(
                f"The branch {taken} is from an earlier run. Use --fresh to set it aside."
            )
        if other := taken or self.repository.branch_in_the_way(self.name):
            names = (f"{other.replace('/', '-')}-{number}" for number in itertools.count(1))
            unused = next(n for n in names if not self.repository.branch_in_the_way(n))
            command = f"{self.repository.shell_command()} branch -m {shlex.join([other, unused])}"
            # Every result branch is below `nightcrew/`, so no other name gets past that one.
            advice = "Give the mission another name, or move" if "/" in other else "Move"
            clash = "" if taken else f" Git cannot have {self.name} beside it."
            raise NightcrewError(
                f"The branch {other} exists, and nightcrew did not make it.{clash} "
                f"{advice} the branch: {command}"
            )

    def set_aside(self) -> str | None:
        """Before a fresh start: keep an earlier run's branch under another name."""
        if not (self.is_ours() and self.repository.branch(self.name)):
            return None
        if where := self.repository.checked_out_at(self.name):
            raise NightcrewError(
                f"{self.name} is checked out in {where}. Switch away from it first."
            )
        names = (f"{self.name}.{number}" for number in itertools.count(1))
        unused = next(name for name in names if not self.repository.branch(name))
        self.repository.rename_branch(self.name, unused)
        self._record.replace(self._record.with_suffix(".earlier"))
        return unused

    def put_back(self, kept: str) -> None:
        """Undo `set_aside`."""
        self.repository.rename_branch(kept, self.name)
        self._record.with_suffix(".earlier").replace(self._record)

    def adopt(self, state: State) -> None:
        """Another state folder may have made it in this checkout, or it was fetched."""
        current = self.repository.branch(self.name)
        if current and current in state.branch_heads:
            files.replace_with(self._record, current.encode())

    def belongs_to(self, state: State) -> bool:
        current = self.repository.branch(self.name)
        return current in (None, *state.branch_heads) or _was_replaced(state, current)

    async def follow(self, state: State, bundles: Bundles) -> str | None:
        """Move the branch to the run's head. If it must be left alone, say why."""
        if not state.landings or (state.ended and state.ended.status == "refused"):
            return None
        try:
            await rewriting.rewrite(self.repository, state, bundles)
        except NightcrewError as error:
            return f"The branch {self.name} was not moved. {error} Then run again."
        heads, gated = state.branch_heads, state.gated_branch_head
        head = heads[-1]
        try:
            current = await blocking(self.repository.branch, self.name)
            if current == head:
                return None
            await bundles.fetch(gated)
            await blocking(rewriting.store, bundles.cache, state, gated)
            await self._unpack(head, current if current in heads else state.branch_base, bundles)
            obstacle = await blocking(self._move, current, heads, _was_replaced(state, current))
        except GitError as error:
            obstacle = f"could not be moved ({error}). Put that right and run again"
        with suppress(GitError):
            # Another follower of the run may have got there first.
            if obstacle and await blocking(self.repository.branch, self.name) == head:
                return None
        return obstacle and f"The branch {self.name} {obstacle}. The result is commit {head}."

    async def keep_replaced(self, state: State, bundles: Bundles) -> None:
        """An order may have replaced a head that the branch here never had."""
        record = self._record.with_name("replaced")
        done = record.read_text().split() if record.exists() else []
        for result in (one for one in state.rewrites.replaced if one.commit not in done):
            with suppress(Lost, GitError):
                if not await blocking(self.repository.commit, result.commit):
                    await bundles.fetch(result.commit)
                    await self._unpack(result.commit, result.base, bundles)
                await blocking(self.repository.keep, self.name, result.commit)
            files.replace_with(record, " ".join(done := [*done, result.commit]).encode())

    async def _unpack(self, head: str, since: str, bundles: Bundles) -> None:
        with bundles.scratch_file() as pack:
            await blocking(bundles.cache.pack, head, since, pack)
            await blocking(self.repository.unpack, pack)

    def _move(self, current: str | None, heads: list[str], replaced: bool) -> str | None:
        """`replaced` is whether a person's order has put the current head aside."""
        head = heads[-1]
        ours = self._record.read_text().split() if self._record.exists() else []
        if current and current not in ours:
            return "was moved by someone else, so it is left alone. Rename it and run again"
        if current and current not in heads and not replaced:
            return (
                "has commits of which the bus has lost its records, so it is left alone. "
                "To get the run's result beside them, rename it and run again"
            )
        if current and (where := self.repository.checked_out_at(self.name)):
            return f"is checked out in {where}, so it is left alone. Switch away and run again"
        if current and current not in heads:
            kept = self.repository.keep(self.name, current)
            screen.say(f"The head that is replaced is kept as {kept}.")
        files.replace_with(self._record, f"{current or ''} {head}".encode())
        self.repository.move_branch(self.name, head, current)
        files.replace_with(self._record, head.encode())
        return None


def _was_replaced(state: State, commit: str | None) -> bool:
    return commit is not None and state.as_gated(commit) in state.rewrites.former_heads
