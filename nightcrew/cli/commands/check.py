"""`nightcrew check`: the start of a run, here or on a fleet, with no trace left."""

from functools import partial
from pathlib import Path

from common import sandbox
from common.base.errors import NightcrewError
from common.base.text import one_line, some
from common.domain.mission.task import Refused
from nightcrew.delivery.branch import Branch
from nightcrew.delivery.forge.proposer import Proposer
from nightcrew.delivery.notify.requirements import require_channels
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.project.campaign import Campaign
from nightcrew.project.checking.diagnosis import diagnose
from nightcrew.project.checking.dry_run import dry_run
from nightcrew.project.checking.fleet_check import check_on_fleet
from nightcrew.project.checking.gate_trial import refusal, try_gate
from nightcrew.project.checking.gateway_notes import describe_gateway
from nightcrew.project.checking.listing_trial import try_listing
from nightcrew.project.checking.model_trial import try_models
from nightcrew.project.checking.worker_trial import try_worker
from nightcrew.project.inputs import mission_file, task_file
from nightcrew.project.project import Project, nearest, open_project, require_keys
from nightcrew.views.text.markup import columns


async def check(file: Path, *, call_models: bool = False, nats: str | None = None) -> None:
    fleet = nats is not None
    mission = mission_file.load(nearest(file), fleet=fleet)
    project = None if mission.is_campaign else open_project(file, fleet=fleet, mission=mission)
    mission = project.mission if project else mission
    if nats is None:
        require_keys(mission)
    require_channels(mission)
    if project:
        await _check_one(project, file, nats, call_models=call_models)
    else:
        await _check_each(Campaign(file, mission, fleet=fleet), nats, call_models)
    # Last, so that nothing is paid for while a free check fails.
    if call_models and not nats:
        await try_models(mission)
    elif mission.model_labels() and not nats:
        screen.show("Models: not called. `nightcrew check --call-models` tries each for cents.")


async def _check_each(campaign: Campaign, nats: str | None, call_models: bool) -> None:
    for notice in campaign.notices:
        screen.say(notice)
    rows, failed, passed = [["REPOSITORY", "CHECK", "GATE", "SET-UP"]], list[str](), False
    for name in campaign.repositories:
        screen.show(f"\n== {name}")
        gate = setup = ""
        try:
            project = campaign.open(name)
            gate, setup = project.mission.judge.gate, project.mission.repo.setup or ""
            if not campaign.gives_gate(name):
                gate += " (detected)"
            paid = call_models and not passed
            await _check_one(project, campaign.file, nats, call_models=paid, brief=passed)
            passed = True
        except NightcrewError as error:
            screen.show(f"Error: {error}")
            failed.append(name)
        outcome = "failed" if name in failed else "passed"
        rows.append([one_line(cell, 500) for cell in (name, outcome, gate, setup)])
    screen.show("\n" + columns(rows))
    if failed:
        raise NightcrewError(
            f"The check failed in {some(failed, 20)}. The causes are above. A run would name "
            "these too, and go on with the others."
        )


async def _check_one(
    project: Project, file: Path, nats: str | None, *, call_models: bool, brief: bool = False
) -> None:
    """If `brief`, it leaves out what is the same in every repository."""
    mission = project.mission
    folder = RunFolder.of(project.repository, mission.name)
    proposer = Proposer(project, mission.pull_request, folder) if mission.pull_request else None
    if proposer:
        proposer.require_means()
    branch = Branch(project.repository, folder, mission.branch)
    if not branch.is_ours():
        branch.require_free()
    if nats is not None:
        await check_on_fleet(project, file, nats, call_models=call_models)
        return
    for notice in project.notices:
        screen.say(notice)
    box = sandbox.choose(
        mission.sandbox,
        screen.say,
        models=bool(mission.model_labels()),
        services=mission.uses_gateway,
    )
    screen.show(
        f"Mission {mission.name}: from {project.run_spec.source.base[:10]} to {mission.branch}"
    )
    if not brief:
        for key, label in mission.model_labels().items():
            screen.show(f"{key}: {mission.model(label).name}")
        screen.show("\n  ".join([f"Sandbox: {box.kind}", *box.describe()]))
        if mission.uses_gateway:
            screen.show("\n  ".join(describe_gateway(mission)))
    if proposer:
        screen.show(f"Pull request: to {proposer.describe()}")
    if carried := project.run_spec.source.carry:
        screen.show(f"Carried from your checkout: {some(carried)}")
    with dry_run(project, "check") as (cache, pool):
        try:
            run_spec, show = project.run_spec, screen.show
            await try_gate(run_spec, pool, box, show, partial(diagnose, project))
            tasks = await try_listing(run_spec, pool, box, cache, show)
            if mission.planner.file:
                for remark in task_file.read(nearest(file).parent / mission.planner.file).remarks:
                    screen.show(f"  {remark}")
            await try_worker(run_spec, pool, box, cache, tasks, show)
        except Refused as error:
            raise refusal(error.rejection) from None
