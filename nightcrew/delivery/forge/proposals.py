"""What a run's result is proposed as: itself, or its parts."""

import hashlib
from contextlib import closing
from functools import partial

from msgspec.structs import replace

from common.base.threads import blocking
from common.bus.journal import Journal
from common.bus.log import Log
from common.domain.mission.pull_request import ForgeKind, PullRequestSpec
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Change
from common.domain.state.state import State
from common.git.repository import Repository
from common.runtime.transfer.bundles import Bundles
from nightcrew.delivery.forge.body import Proposal
from nightcrew.delivery.forge.codeowners import Codeowners
from nightcrew.delivery.forge.proving import Prover
from nightcrew.delivery.forge.signed_parts import PartSigner
from nightcrew.delivery.forge.splitting import Labeller, Part, by_folder, split
from nightcrew.project.project import Project
from nightcrew.views.report.facts import Report, gather


def labeller(
    repository: Repository, base: str, spec: PullRequestSpec, kind: ForgeKind
) -> Labeller | None:
    """None unless the mission asks for a split."""
    if spec.split == "codeowners":
        return Codeowners.find(partial(repository.read, base), kind).of
    return by_folder(spec.depth) if spec.split else None


async def proposals(
    project: Project, state: State, log: Log, bundles: Bundles, labels: Labeller | None
) -> list[Proposal]:
    """The head of each has passed the gate, and is in the project's repository."""
    repository, base, cache = project.repository, state.base, bundles.cache
    report = await gather(state, bundles, attended=False)
    parts: list[Part] = []
    if labels:
        await bundles.fetch(state.head)
        journal = Journal(log.bus, log.run, "parts")
        with closing(Prover(_for_this_host(state, project), cache, journal, state.head)) as prover:
            parts = await split(cache, Change(base, state.head), labels, prover)
    if len(parts) < 2:
        work = await blocking(_work, repository, base, state.branch_head)
        note = parts[0].note if parts else None
        return [Proposal(report.branch, state.branch_head, work, report, note=note)]
    if state.mission.commit.sign:
        signer = PartSigner(repository, cache, Journal(log.bus, log.run, "signed-parts"), base)
        parts = [await signer.signed(part) for part in parts]
    found = []
    for part in parts:
        with bundles.scratch_file() as pack:
            await blocking(cache.pack, part.head, base, pack)
            await blocking(repository.unpack, pack)
        work = await blocking(_work, repository, base, part.head)
        own = _narrowed(report, part, state)
        found.append(Proposal(own.branch, part.head, work, own, part.label, len(parts), part.note))
    return found


def _for_this_host(state: State, project: Project) -> RunSpec:
    """What commands may reach here is for this host's mission file to say, and not for the bus."""
    run_spec, here = state.run_spec, project.run_spec
    return replace(
        run_spec,
        mission=replace(run_spec.mission, sandbox=here.mission.sandbox),
        source=replace(run_spec.source, checkout=here.source.checkout, carry=here.source.carry),
    )


def _work(repository: Repository, base: str, head: str) -> str:
    return hashlib.sha256(repository.differences(base, head)).hexdigest()[:16]


def _narrowed(report: Report, part: Part, state: State) -> Report:
    became = {state.on_branch(gated): own for gated, own in part.commits.items()}
    return replace(
        report,
        branch=part.branch(report.branch),
        head=part.head,
        landed=[replace(c, commit=became[c.commit]) for c in report.landed if c.commit in became],
        worth_a_look=[
            replace(s, commit=became[s.commit]) for s in report.worth_a_look if s.commit in became
        ],
    )
