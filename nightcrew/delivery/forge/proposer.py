"""Turns a run that has come to rest into pull requests, for whoever follows it."""

import hashlib
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial

from common import sandbox
from common.base.errors import NightcrewError
from common.base.text import one_line
from common.base.threads import blocking
from common.bus.journal import Journal
from common.bus.log import Log
from common.domain.mission.pull_request import PullRequestSpec
from common.domain.state.state import State
from common.runtime.transfer.bundles import Bundles
from nightcrew.delivery.forge import links
from nightcrew.delivery.forge.api import Api
from nightcrew.delivery.forge.body import Proposal, is_withdrawn, marks, withdrawn
from nightcrew.delivery.forge.earlier_proposals import EarlierProposals
from nightcrew.delivery.forge.forges import Forge, ForgePullRequest, forge_at
from nightcrew.delivery.forge.labels_and_reviewers import add_labels_and_reviewers
from nightcrew.delivery.forge.links import Link
from nightcrew.delivery.forge.proposals import labeller, proposals
from nightcrew.delivery.forge.publishing import Publisher, patiently, revise
from nightcrew.delivery.forge.splitting import Labeller
from nightcrew.delivery.forge.target import target_of
from nightcrew.delivery.pushing import Pusher, push_remote, pushed_branches
from nightcrew.host.folder import RunFolder
from nightcrew.host.schedule_store import store_of
from nightcrew.project.project import Project


class _Unpushed(NightcrewError):
    pass


class Proposer:
    def __init__(
        self, project: Project, spec: PullRequestSpec, folder: RunFolder, *, submitted: bool = False
    ) -> None:
        """Raises if the mission does not say enough about the forge."""
        self._project, self._spec, self._folder = project, spec, folder
        self._submitted = submitted
        self._remote = push_remote(project)
        self._target = target_of(spec, self._remote.url)
        self._checked_out = project.repository.current_branch()
        self.splits = bool(spec.split)
        self.pull_requests: list[ForgePullRequest] = []
        self._notes: list[str] = []
        self._warnings: list[str] = []
        self._links: list[Link] = []

    def require_means(self) -> None:
        """Find out before the run what would otherwise be found out after it."""
        self._target.token()
        if self._labeller(self._project.run_spec.source.base):
            mission = self._project.mission
            sandbox.choose(mission.sandbox, lambda _: None, models=bool(mission.model_labels()))

    def describe(self) -> str:
        split = f", split by {self._spec.split}" if self._spec.split else ""
        return f"{self._target.project} at {self._target.api_url}{split}"

    @property
    def remarks(self) -> list[str]:
        noun = "Pull request" if self._target.kind == "github" else "Merge request"
        lines = [
            f"{noun}: {one_line(p.url, 500)}"
            + ("" if p.state == "open" else f" ({p.state} already, so it is left alone)")
            for p in self.pull_requests
        ]
        return [*lines, *self._notes, *(f"Warning: {text}" for text in self._warnings)]

    @property
    def facts(self) -> list[dict[str, object]]:
        """For the JSON summary."""
        return links.facts(self._links)

    async def propose(self, state: State, log: Log, bundles: Bundles) -> str | None:
        """Push, and open or update. If that cannot be done, say why."""

        async def wanted() -> list[Proposal]:
            labels = await blocking(self._labeller, state.base)
            return await proposals(self._project, state, log, bundles, labels)

        return await self._bring_about(wanted, state, log)

    async def withdraw(self, state: State, log: Log) -> str | None:
        """For a run at rest with no result, which it may have had before a rollback."""

        async def nothing() -> list[Proposal]:
            return []

        return await self._bring_about(nothing, state, log) if await pushed_branches(log) else None

    async def recall(self, log: Log) -> None:
        """What was delivered before, which stands unless there is a delivery now."""
        self._links = await links.read(log) or []

    async def _bring_about(
        self, wanted: Callable[[], Awaitable[list[Proposal]]], state: State, log: Log
    ) -> str | None:
        self.pull_requests, self._notes, self._warnings = [], [], []
        problems: list[str] = []
        try:
            async with aclosing(Api(self._target)) as api:
                forge, current = forge_at(self._target, api), await wanted()
                self._notes = [proposal.note for proposal in current if proposal.note]
                # First, so that nothing that goes wrong with the others leaves these to be merged.
                for branch in sorted(await pushed_branches(log) - {p.branch for p in current}):
                    await patiently(partial(self._withdraw_from, forge, branch))
                for proposal in current:
                    try:
                        pull = await self._deliver(forge, proposal, state, log)
                    except _Unpushed as error:
                        # Somebody's commit on one part is no reason to hold the others back.
                        problems.append(str(error))
                        continue
                    self.pull_requests.append(pull)
                    if pull.state == "open" and pull.branch == proposal.branch:
                        await self._add_labels_and_reviewers(api, pull, log)
        except (NightcrewError, OSError) as error:
            cause = one_line(str(error), 900).rstrip(".")
            problems = [f"The pull request could not be delivered: {cause}. Then run again."]
        seen = [Link(p.url, p.number, p.branch, p.state) for p in self.pull_requests]
        self._links = await links.record(log, seen, complete=not problems)
        return " ".join(problems) or None

    def _labeller(self, base: str) -> Labeller | None:
        return labeller(self._project.repository, base, self._spec, self._target.kind)

    async def _withdraw_from(self, forge: Forge, branch: str) -> None:
        """Closing is for a person."""
        for found in await forge.find(branch):
            if found.state == "open" and any(marks(found.body)):
                if not is_withdrawn(found.body):
                    await revise(forge, found, withdrawn)
                link = one_line(found.url, 500)
                self._notes.append(
                    f"{link} is no part of the result any more, and says so. Close it."
                )

    async def _deliver(
        self, forge: Forge, proposal: Proposal, state: State, log: Log
    ) -> ForgePullRequest:
        name = hashlib.sha256(proposal.branch.encode()).hexdigest()[:12]
        publisher = Publisher(forge, Journal(log.bus, log.run, f"opening-{name}"), proposal)
        heads = [state.base, proposal.head] if proposal.label else state.branch_heads
        found = await patiently(publisher.look)
        if not found and state.mission.schedule:
            # Until last night's is merged, tonight's run may well make the same change.
            target, onto = self._target, self._spec.base or state.mission.repo.base
            store = store_of(log.bus if self._submitted else None)
            earlier_proposals = EarlierProposals(
                store, f"{target.api_url} {target.project} {onto}", proposal
            )
            if other := await earlier_proposals.binding(forge):
                link = one_line(other.url, 500)
                self._notes.append(f"{link} holds this very change, so no other was opened.")
                return other
            await earlier_proposals.note()
        # A branch that was deleted after a merge stays deleted, and reviewers may add commits.
        arrived = found and marks(found.body)[0] == proposal.head and found.head not in heads[:-1]
        if not (arrived or (found and found.state != "open")):
            pusher = Pusher(self._remote, self._folder, proposal.branch, required=True, log=log)
            if problem := await pusher.push(heads):
                raise _Unpushed(problem)
        base = partial(self._base, forge, state)
        return await patiently(partial(publisher.file, base, draft=self._spec.draft))

    async def _add_labels_and_reviewers(self, api: Api, pull: ForgePullRequest, log: Log) -> None:
        name = hashlib.sha256(pull.url.encode()).hexdigest()[:12]
        journal = Journal(log.bus, log.run, f"added-{name}")
        found = await add_labels_and_reviewers(api, self._target, pull.number, self._spec, journal)
        self._warnings += [f"{one_line(pull.url, 500)} {warning}" for warning in found]

    async def _base(self, forge: Forge, state: State) -> str:
        """The branch that the run began on, if the remote has it."""
        if self._spec.base:
            return self._spec.base
        name: str | None = state.mission.repo.base
        if name == "HEAD":
            repository, name = self._project.repository, self._checked_out
            if name and not await blocking(repository.holds, name, state.base):
                name = None
        for prefix in ("refs/heads/", "refs/remotes/", "origin/"):
            name = name and name.removeprefix(prefix)
        if name and name != state.mission.branch and await self._remote.branch(name):
            return name
        return await forge.default_branch()
