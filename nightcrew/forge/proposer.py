"""Turns a run that has come to rest into pull requests, for whoever follows it."""

import hashlib
from contextlib import aclosing
from functools import partial

from common import sandbox
from common.bundles import Bundles
from common.bus.journal import Journal
from common.bus.log import Log
from common.errors import NightcrewError
from common.pull_request import PullRequestSpec
from common.run.state import State
from common.text import one_line
from common.threads import blocking
from nightcrew.forge.api import Api
from nightcrew.forge.body import Proposal, marks
from nightcrew.forge.filing import Filing, patiently
from nightcrew.forge.forges import Forge, PullRequest, forge_at
from nightcrew.forge.proposals import labeller, proposals
from nightcrew.forge.splitting import Labeller
from nightcrew.forge.target import target_of
from nightcrew.local.folder import RunFolder
from nightcrew.project import Project
from nightcrew.pushing import Pusher, gated, push_remote, pushed_branches


class _Unpushed(NightcrewError):
    pass


class Proposer:
    def __init__(self, project: Project, spec: PullRequestSpec, folder: RunFolder) -> None:
        """Raises if the mission does not say enough about the forge."""
        self._project, self._spec, self._folder = project, spec, folder
        self._remote = push_remote(project)
        self._target = target_of(spec, self._remote.url)
        self._checked_out = project.repository.current_branch()
        self.splits = bool(spec.split)
        self.pull_requests: list[PullRequest] = []
        self._notes: list[str] = []

    def require_means(self) -> None:
        """Find out before the run what would otherwise be found out after it."""
        self._target.token()
        if self._labeller(self._project.charter.source.base):
            mission = self._project.mission
            sandbox.choose(mission.sandbox, lambda _: None, models=bool(mission.model_labels()))

    def describe(self) -> str:
        split = f", split by {self._spec.split}" if self._spec.split else ""
        return f"{self._target.project} at {self._target.api_url}{split}"

    @property
    def remarks(self) -> list[str]:
        noun = "Pull request" if self._target.kind == "github" else "Merge request"
        links = [
            f"{noun}: {one_line(p.url, 500)}"
            + ("" if p.state == "open" else f" ({p.state} already, so it is left alone)")
            for p in self.pull_requests
        ]
        return [*links, *self._notes]

    @property
    def facts(self) -> list[dict[str, object]]:
        """For the JSON summary."""
        return [
            {"url": p.url, "number": p.number, "branch": p.branch, "state": p.state}
            for p in self.pull_requests
        ]

    async def propose(self, state: State, log: Log, bundles: Bundles) -> str | None:
        """Push, and open or update. If that cannot be done, say why."""
        self.pull_requests, self._notes = [], []
        unpushed: list[str] = []
        try:
            async with aclosing(Api(self._target)) as api:
                forge = forge_at(self._target, api)
                labels = await blocking(self._labeller, state.base)
                wanted = await proposals(self._project, state, log, bundles, labels)
                self._notes = [proposal.note for proposal in wanted if proposal.note]
                for proposal in wanted:
                    try:
                        self.pull_requests.append(await self._deliver(forge, proposal, state, log))
                    except _Unpushed as error:
                        # Somebody's commit on one part is no reason to hold the others back.
                        unpushed.append(str(error))
                await self._note_outdated(forge, log, wanted)
        except (NightcrewError, OSError) as error:
            cause = one_line(str(error), 900).rstrip(".")
            return f"The pull request could not be delivered: {cause}. Then run again."
        return " ".join(unpushed) or None

    def _labeller(self, base: str) -> Labeller | None:
        return labeller(self._project.repository, base, self._spec, self._target.kind)

    async def _note_outdated(self, forge: Forge, log: Log, current: list[Proposal]) -> None:
        """A run that has gone on may divide differently. Closing is for a person."""
        for branch in sorted(await pushed_branches(log) - {p.branch for p in current}):
            for found in await patiently(partial(forge.find, branch)):
                if found.state == "open" and any(marks(found.body)):
                    link = one_line(found.url, 500)
                    self._notes.append(f"{link} is from an earlier split of this run. Close it.")

    async def _deliver(
        self, forge: Forge, proposal: Proposal, state: State, log: Log
    ) -> PullRequest:
        name = hashlib.sha256(proposal.branch.encode()).hexdigest()[:12]
        filing = Filing(forge, Journal(log.bus, log.run, f"opening-{name}"), proposal)
        heads = [state.base, proposal.head] if proposal.label else gated(state)
        found = await patiently(filing.look)
        if not found and state.mission.schedule:
            # Until last night's is merged, tonight's run may well make the same change.
            for other in await patiently(forge.waiting):
                if marks(other.body)[1] == proposal.work and other.branch != proposal.branch:
                    self._notes.append("That one holds this very change, so no other was opened.")
                    return other
        # A branch that was deleted after a merge stays deleted, and reviewers may add commits.
        arrived = found and marks(found.body)[0] == proposal.head and found.head not in heads[:-1]
        if not (arrived or (found and found.state != "open")):
            pusher = Pusher(self._remote, self._folder, proposal.branch, required=True, log=log)
            if problem := await pusher.push(heads):
                raise _Unpushed(problem)
        base = partial(self._base, forge, state)
        return await patiently(partial(filing.file, base, draft=self._spec.draft))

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
