"""All the ways in which one run's result goes out: branch, push, pull requests, notifications."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from common.base.errors import NightcrewError
from common.base.threads import blocking
from common.bus.log import Log
from common.domain.state.state import State
from common.runtime.transfer.bundles import Bundles
from nightcrew.delivery import rewriting
from nightcrew.delivery.branch import Branch
from nightcrew.delivery.notify.requirements import require_channels
from nightcrew.delivery.pushing import Pusher
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.project.project import Project


class ResultDelivery:
    """The steps have a fixed order, since each later one tells of the earlier ones."""

    def __init__(
        self, project: Project, folder: RunFolder, log: Log, bundles: Bundles, *, submitted: bool
    ) -> None:
        self._mission, self._log, self._bundles = project.mission, log, bundles
        self._submitted, self._run_spec = submitted, project.run_spec
        self.branch = Branch(project.repository, folder, project.mission.branch)
        self.pusher = Pusher.of(project, folder, submitted=submitted, log=log)
        # Why the result is not delivered, and why the push and the pull requests have failed.
        self.obstacle: str | None = None
        self.unpushed: str | None = None
        self.unproposed: str | None = None
        self.proposer = self._notifier = None
        if spec := project.mission.pull_request:
            from nightcrew.delivery.forge.proposer import Proposer

            self.proposer = Proposer(project, spec, folder, submitted=submitted)
        if project.mission.notify:
            from nightcrew.delivery.notify.run_notifier import RunNotifier

            self._notifier = RunNotifier(log, project.mission.notify)

    def require_means(self) -> None:
        require_channels(self._mission)
        rewriting.require_means(self.branch.repository, self._run_spec)
        if self.proposer:
            self.proposer.require_means()

    def watchers(self, current: Callable[[], State | None]) -> list[Coroutine[Any, Any, None]]:
        return [self._notifier.watch(current)] if self._notifier else []

    async def advance(self, state: State, prepare: Callable[[State], Awaitable[None]]) -> None:
        """While the run goes on, at each new head. Nothing that fails here stops the run."""
        known, heads, gated = self.obstacle, state.branch_heads, state.gated_branch_head
        try:
            await prepare(state)
            self.obstacle = await self.branch.follow(state, self._bundles)
        except (NightcrewError, OSError) as error:
            self.obstacle = f"The branch {self.branch.name} could not be moved: {error}"
        if self.obstacle and self._submitted and await self._is_outrun():
            self.obstacle = known
        if self.obstacle and not known:
            screen.say(self.obstacle)
        # A head that has landed since is not in the repository yet, and comes next.
        if self.pusher and not state.mission.commit.rewrites:
            self.pusher.offer(heads)
        elif self.pusher and gated == state.gated_branch_head and not self.obstacle:
            self.pusher.offer(state.branch_heads)

    async def move_branch(self, state: State) -> None:
        self.obstacle = await self.branch.follow(state, self._bundles)
        await self.branch.keep_replaced(state, self._bundles)

    async def send_out(self, state: State, expired: Callable[[Log], Awaitable[bool]]) -> None:
        # Signing has failed, and what is unsigned must not go out.
        if state.awaits_rewriting:
            if self.pusher:
                await self.pusher.rest()
            return
        proposer = self.proposer if _has_a_result(state) else None
        if self.proposer:
            await self.proposer.recall(self._log)
        if self.proposer and not (proposer or state.going or state.rewrites.rebase):
            self.unproposed = await self.proposer.withdraw(state, self._log)
            self.obstacle = self.obstacle or self.unproposed
        if proposer and proposer.splits and await expired(self._log):
            screen.say("The run's bundles have expired, so its parts are left as they are.")
            proposer = None
        if self.pusher and proposer and not proposer.splits:
            # The proposer pushes, once it has seen that nobody has closed the pull request.
            await self.pusher.rest()
        elif self.pusher:
            self.unpushed = await self.pusher.finish(state)
            if self.pusher.required:
                self.obstacle = self.obstacle or self.unpushed
        if proposer:
            self.unproposed = await proposer.propose(state, self._log, self._bundles)
            self.obstacle = self.obstacle or self.unproposed

    @property
    def unheard(self) -> list[str]:
        """The titles of the notifications that reached nobody."""
        return self._notifier.unheard if self._notifier else []

    async def tell(self, state: State) -> None:
        """Send the notifications that are due, with what became of the result."""
        if self._notifier:
            troubles = dict.fromkeys(filter(None, (self.obstacle, self.unpushed, self.unproposed)))
            links = self.proposer.remarks if self.proposer else []
            await self._notifier.conclude(state, [*troubles, *links], held_up=bool(self.obstacle))

    async def _is_outrun(self) -> bool:
        """Whether another follower has moved the branch to a head that this one had yet to see."""
        state, branch = await self._log.load(), self.branch
        current = await blocking(branch.repository.branch, branch.name)
        return bool(state and current == state.branch_head)


def _has_a_result(state: State) -> bool:
    refused = state.ended and state.ended.status == "refused"
    unfinished = state.going or refused or state.rewrites.rebase
    return not unfinished and bool(state.landings) and state.head != state.base
