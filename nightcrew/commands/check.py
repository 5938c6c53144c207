"""`nightcrew check`: the start of a run, with no bus, no model and no trace left."""

import re
from pathlib import Path

from common import sandbox
from common.bench import Bench
from common.errors import NightcrewError
from common.git.cache import Cache
from common.jobs import Failed
from common.run.results import red_base
from common.task import Refused, Rejection
from common.text import count, one_line, some
from common.workspace import Workspace
from judge.sabotage import sabotage
from judge.trial import run_gate
from nightcrew.branch import Branch
from nightcrew.forge.proposer import Proposer
from nightcrew.local.folder import RunFolder
from nightcrew.project import Project, open_project, require_channels, require_keys
from nightcrew.rehearsal import rehearsal
from nightcrew.views import screen
from planner.listing import list_tasks


async def check(file: Path) -> None:
    project = open_project(file)
    mission = project.mission
    require_keys(mission)
    require_channels(mission)
    folder = RunFolder.of(project.repository, mission.name)
    proposer = Proposer(project, mission.pull_request, folder) if mission.pull_request else None
    if proposer:
        proposer.require_means()
    branch = Branch(project.repository, folder, mission.branch)
    if not branch.is_ours():
        branch.require_free()
    for notice in project.notices:
        screen.say(notice)
    box = sandbox.choose(mission.sandbox, screen.say, models=bool(mission.model_labels()))
    screen.show(
        f"Mission {mission.name}: from {project.charter.source.base[:10]} to {mission.branch}"
    )
    for key, label in mission.model_labels().items():
        screen.show(f"{key}: {mission.model(label).name}")
    screen.show("\n  ".join([f"Sandbox: {box.kind}", *box.describe()]))
    if proposer:
        screen.show(f"Pull request: to {proposer.describe()}")
    if carried := project.charter.source.carry:
        screen.show(f"Carried from your checkout: {some(carried)}")
    with rehearsal(project, "check") as (cache, workspace):
        try:
            await _try_gate(project, workspace, box)
            await _list(project, workspace, box, cache)
        except Refused as error:
            raise _refusal(error.rejection) from None


async def _try_gate(project: Project, workspace: Workspace, box: sandbox.Sandbox) -> None:
    charter = project.charter
    if charter.mission.planner.initialize:
        screen.show("Gate: not tried. It must pass once the initializer has made the skeleton.")
        return
    async with workspace.bench(charter, box, charter.source.base, "fresh") as bench:
        await _look_for_workers(bench)
        trial = first = await run_gate(bench)
        if first.failure:
            await bench.start_over()
            trial = await run_gate(bench)
        if trial.failure:
            raise _refusal(trial.failure, trial.failing)
        screen.show("Gate: passes on the base.")
        if first.failure:
            screen.show(f"  Warning: it is flaky: {some(first.failing) or first.failure.reason}")
        if standard := trial.standard:
            known = f" Known failures: {some(standard.known)}." if standard.known else ""
            screen.show(f"  Its report has {count(len(standard.passing), 'passing test')}.{known}")
        else:
            screen.show("  No JUnit report is read, so only a diff can show that a test has gone.")
        await bench.start_over()
        broken = sabotage(bench.worktree.root, project.repository.tracked(charter.source.base))
        if broken and (await run_gate(bench, standard)).failure:
            screen.show(f"  It can fail: it does with {count(broken, 'file')} broken on purpose.")
        elif broken:
            screen.show(
                f"  Warning: it cannot be shown to fail. It still passes with "
                f"{count(broken, 'file')} broken on purpose, so it would accept anything. "
                "Make sure that it tests the code in its own folder, and not an installed copy."
            )


async def _look_for_workers(bench: Bench) -> None:
    for rung in bench.charter.mission.worker:
        program = re.match(r"\s*([\w./-]+)(\s|$)", rung.command or "")
        if program and not (await bench.run(f"command -v {program[1]}")).ok:
            screen.show(f"Warning: the worker's program {program[1]} is not found in the sandbox.")


async def _list(project: Project, workspace: Workspace, box: sandbox.Sandbox, cache: Cache) -> None:
    charter, base = project.charter, project.charter.source.base
    if model := charter.mission.planner.model:
        screen.show(f"Tasks: {model} plans them when the run starts.")
        return
    plan = await list_tasks(
        charter, cache, base, lambda: workspace.bench(charter, box, base, "clean")
    )
    if isinstance(plan, Failed):
        raise NightcrewError(f"{plan.rejection.reason}\n{plan.rejection.output}".rstrip())
    screen.show(
        f"Tasks: {count(len(plan.tasks), 'task')}" + (f"; {plan.remark}" if plan.remark else "")
    )
    for task in plan.tasks:
        title = ", ".join(task.paths) if task.kind == "group" else task.title
        after = f" (after {some(task.after)})" if task.after else ""
        screen.show(f"  {task.id}  {one_line(title, 1000)}{after}")


def _refusal(failure: Rejection, failing: tuple[str, ...] = ()) -> NightcrewError:
    return NightcrewError(f"{red_base(failure.reason, failing)}\n{failure.output}".rstrip())
