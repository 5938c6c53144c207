"""The result branch on a remote, kept as a view of the run's head."""

import asyncio
from contextlib import suppress
from pathlib import Path

from common.base import background
from common.base.errors import NightcrewError
from common.base.text import one_line
from common.bus import log as logs
from common.bus.journal import Journal, add_once
from common.domain.state.state import State
from common.git.command import GitError
from common.git.remote import Remote
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.project.project import Project

# Hosts limit how often one may push, and each push may start their CI.
PAUSE_SECONDS = 10.0
_JOURNAL = "pushed"


def push_remote(project: Project) -> Remote:
    repository = project.repository
    if project.remote:
        return Remote(repository.root, project.remote)
    if url := repository.push_url("origin"):
        return Remote(repository.root, url, "origin")
    key = "[pull_request]" if project.mission.pull_request else "repo.push"
    raise NightcrewError(
        f"{key} asks for a push, but {repository.root} has no remote named origin. "
        f"Add one with `git remote add origin URL`, or remove {key}."
    )


def was_pushed(folder: RunFolder) -> bool:
    return _record_in(folder).exists()


async def pushed_branches(log: logs.Log) -> set[str]:
    """Those that any follower of the run has pushed, or was about to."""
    _, entries = await Journal(log.bus, log.run, _JOURNAL).read()
    return {entry.decode().partition(" ")[2] for entry in entries}


def _record_in(folder: RunFolder) -> Path:
    """Every commit that nightcrew has pushed or was about to. Any other is never replaced."""
    return folder.path / "pushed"


class Pusher:
    """Each head that it is given must be in the local repository already."""

    def __init__(
        self,
        remote: Remote,
        folder: RunFolder,
        branch: str,
        *,
        required: bool,
        log: logs.Log | None = None,
    ) -> None:
        """In the `log`, followers on different hosts tell each other what they push."""
        self.remote, self.branch, self.required = remote, branch, required
        # The head that the remote is known to have.
        self.pushed: str | None = None
        self._record, self._log = _record_in(folder), log
        self._next: list[str] | None = None
        self._sending: asyncio.Task[None] | None = None
        self._finishing, self._warned = asyncio.Event(), False

    @classmethod
    def of(
        cls, project: Project, folder: RunFolder, *, submitted: bool, log: logs.Log | None = None
    ) -> "Pusher | None":
        """None unless `repo.push` or `[pull_request]` asks for one."""
        asked, proposed = project.mission.repo.push, project.mission.pull_request
        if asked is None and proposed:
            # The parts of a split result have branches of their own.
            asked = not proposed.split
        if not (submitted and project.remote if asked is None else asked):
            return None
        return cls(
            push_remote(project), folder, project.mission.branch, required=bool(asked), log=log
        )

    def offer(self, heads: list[str]) -> None:
        """Push the last of the branch's heads in the background, unless it is overtaken."""
        # After `--fresh`, the earlier result stays until there is something to put in its place.
        if len(heads) == 1 and not self.pushed:
            return
        self._next = heads
        if self._sending is None or self._sending.done():
            self._sending = background.start(self._keep_sending(), "pushing")

    async def rest(self) -> None:
        """End the pushes in the background."""
        self._next = None
        self._finishing.set()
        if self._sending:
            await self._sending

    async def finish(self, state: State) -> str | None:
        """Bring the remote to the run's head. If that cannot be done, say why."""
        await self.rest()
        if not state.landings or (state.ended and state.ended.status == "refused"):
            return None
        if state.branch_head == state.branch_base and not self._record.exists():
            return None
        return await self.push(state.branch_heads)

    async def _keep_sending(self) -> None:
        while heads := self._next:
            self._next = None
            if (problem := await self.push(heads, final=False)) and not self._warned:
                self._warned = True
                screen.say(f"Warning: {problem}")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._finishing.wait(), PAUSE_SECONDS)

    async def push(self, heads: list[str], *, final: bool = True) -> str | None:
        """Bring the remote to the last of `heads`. If that cannot be done, say why."""
        head, where = heads[-1], f"The branch {self.branch} on {self.remote.address}"
        if head == self.pushed:
            return None
        self.pushed = None
        try:
            current = await self.remote.branch(self.branch)
            while current != head:
                ours = self._record.read_text().split() if self._record.exists() else []
                # An earlier head of this run, pushed by hand, is only built upon.
                if current and current not in (*ours, *heads[1:]):
                    if not await self._pushed_elsewhere(current):
                        return (
                            f"{where} is at {current[:10]}, which nightcrew did not push, so it "
                            "is left alone. Rename or delete it there, and run again."
                        )
                    # Another follower may be ahead of this one, and must not be set back.
                    if not final:
                        return None
                current = await self._move(current, head)
        except (NightcrewError, OSError) as error:
            cause = one_line(str(error), 600)
            return f"{where} could not be pushed ({cause}). Put that right and run again."
        self.pushed = head
        return None

    async def _move(self, current: str | None, head: str) -> str | None:
        """Where the branch is afterwards."""
        with self._record.open("a") as record:
            record.write(f"{head}\n")
        if self._log:
            await add_once(Journal(self._log.bus, self._log.run, _JOURNAL), self._entry(head))
        try:
            await self.remote.move_branch(self.branch, head, current)
        except GitError as error:
            # Another follower may have been quicker, or only the answer was lost.
            with suppress(GitError):
                if (now := await self.remote.branch(self.branch)) != current:
                    return now
            raise error
        return head

    async def _pushed_elsewhere(self, commit: str) -> bool:
        """By a follower on another host, of this run or of an earlier one on the same bus."""
        if self._log:
            bus = self._log.bus
            for run in dict.fromkeys([self._log.run, *await logs.runs(bus)]):
                if self._entry(commit) in (await Journal(bus, run, _JOURNAL).read())[1]:
                    return True
        return False

    def _entry(self, commit: str) -> bytes:
        return f"{commit} {self.branch}".encode()
