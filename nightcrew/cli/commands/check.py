"""`nightcrew check`: the start of a run, with no bus and no trace left."""

import re
from pathlib import Path

from common import sandbox
from common.base.errors import NightcrewError
from common.base.text import count, one_line, some
from common.domain.fold.landing import red_base
from common.domain.mission.task import Refused, Rejection, Task
from common.domain.protocol.jobs import Failed
from common.git.cache import Cache
from common.runtime.workspaces.find_command import advice_on_absent
from common.runtime.workspaces.pool import WorkspacePool
from common.runtime.workspaces.workspace import Workspace
from judge.gate.canary import break_on_purpose
from judge.gate.gate_outcome import GateObservation, assess, observe, run_gate
from judge.gate.retest import retest_for
from nightcrew.delivery.branch import Branch
from nightcrew.delivery.forge.proposer import Proposer
from nightcrew.delivery.notify.requirements import require_channels
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.project.checking.diagnosis import diagnose
from nightcrew.project.checking.dry_run import dry_run
from nightcrew.project.checking.gateway_notes import describe_gateway
from nightcrew.project.checking.model_trial import try_models
from nightcrew.project.checking.worker_trial import look_for_workers, try_worker
from nightcrew.project.inputs import task_file
from nightcrew.project.project import Project, nearest, open_project, require_keys
from planner.planning.listing import list_tasks

TESTS_PROBED = 3


async def check(file: Path, *, call_models: bool = False) -> None:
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
    box = sandbox.choose(
        mission.sandbox,
        screen.say,
        models=bool(mission.model_labels()),
        services=mission.uses_gateway,
    )
    screen.show(
        f"Mission {mission.name}: from {project.run_spec.source.base[:10]} to {mission.branch}"
    )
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
            await _try_gate(project, pool, box)
            tasks = await _list(project, pool, box, cache)
            if mission.planner.file:
                for remark in task_file.read(nearest(file).parent / mission.planner.file).remarks:
                    screen.show(f"  {remark}")
            await try_worker(project.run_spec, pool, box, cache, tasks)
        except Refused as error:
            raise _refusal(error.rejection) from None
    # Last, so that nothing is paid for while a free check fails.
    if call_models:
        await try_models(mission)
    elif mission.model_labels():
        screen.show("Models: not called. `nightcrew check --call-models` tries each for cents.")


async def _try_gate(project: Project, pool: WorkspacePool, box: sandbox.Sandbox) -> None:
    run_spec = project.run_spec
    if run_spec.mission.planner.initialize:
        screen.show("Gate: not tried. It must pass once the initializer has made the skeleton.")
        return
    async with pool.workspace(run_spec, box, run_spec.source.base, "fresh") as workspace:
        await look_for_workers(workspace)
        result = first = await run_gate(workspace, None, sets_baseline=True)
        if first.failure:
            await workspace.start_over()
            again = await observe(workspace)
            result = assess(again, run_spec, None, sets_baseline=True)
            if result.failure:
                output = again.outcome.output if again.outcome else result.failure.output
                raise _refusal(result.failure, result.failing, diagnose(project, workspace, output))
        screen.show("Gate: passes on the base.")
        if first.failure:
            screen.show(f"  Warning: it is flaky: {some(first.failing) or first.failure.reason}")
        if baseline := result.baseline:
            known = f" Known failures: {some(baseline.known)}." if baseline.known else ""
            screen.show(f"  Its report has {count(len(baseline.passing), 'passing test')}.{known}")
            if baseline.known and re.search(r"[;&|\n]", run_spec.mission.judge.gate.strip()):
                screen.show(
                    f"  Warning: the known failures excuse exit code {baseline.code}. If another "
                    "step of the gate can fail, make it run first, or exit with another code."
                )
        else:
            screen.show("  No JUnit report is read, so only a diff can show that a test has gone.")
        await workspace.start_over()
        broken = break_on_purpose(
            workspace.worktree.root, project.repository.tracked(run_spec.source.base)
        )
        observed = await observe(workspace) if broken else None
        if observed and assess(observed, run_spec, baseline, sets_baseline=False).failure:
            screen.show(f"  It can fail: it does with {count(broken, 'file')} broken on purpose.")
        elif broken:
            screen.show(
                f"  Warning: it cannot be shown to fail. It still passes with "
                f"{count(broken, 'file')} broken on purpose, so it would accept anything. "
                "Make sure that it tests the code in its own folder, and not an installed copy."
            )
        await _try_probe(project, workspace, observed)


async def _try_probe(
    project: Project, workspace: Workspace, observed: GateObservation | None
) -> None:
    """`observed` is the gate's run on the broken files, which are still in the worktree."""
    judge, base = project.mission.judge, project.run_spec.source.base
    retest = retest_for(
        judge, lambda path: (project.repository.read(base, path) or b"").decode(errors="replace")
    )
    if retest is None:
        advice = "judge.retest, a command that runs only some tests, would speed that up."
        why = "judge.retest is false." if judge.retest is False else advice
        screen.show(f"  A failure is searched with whole runs of the gate. {why}")
        return
    screen.show(f"  A failure is searched with probes, by {retest.description}:")
    for form in retest.forms:
        screen.show(f"    {one_line(form, 1000)}")
    outcome = observed and observed.outcome
    if not outcome or outcome.ok:
        return
    failures = retest.failed_tests(outcome.output, workspace.worktree.root)
    if not (tests := [failure.test for failure in failures[:TESTS_PROBED]]):
        screen.show("  No probe was tried: with the broken files, the gate named no failing test.")
        return
    reproduced = (await retest.probe(workspace, tests)).failed
    await workspace.start_over()
    if failure := reproduced and (await retest.probe(workspace, tests)).failure:
        last = one_line(failure.output.strip().rpartition("\n")[2], 200)
        screen.show(
            f"  Warning: a probe fails on the base too ({last}), so a search will need whole runs. "
            "Set judge.retest to a command that passes there."
        )
    elif reproduced:
        screen.show("  A probe reproduces that failure, and passes on the base.")
    else:
        screen.show(
            f"  Warning: a probe does not reproduce that failure "
            f"({some([one_line(test.id) for test in tests])}), so a search may need whole runs. "
            "Set judge.retest to a command that runs just the {tests} or {files} that it is given."
        )


async def _list(
    project: Project, pool: WorkspacePool, box: sandbox.Sandbox, cache: Cache
) -> tuple[Task, ...]:
    run_spec, base = project.run_spec, project.run_spec.source.base
    if model := run_spec.mission.planner.model:
        screen.show(f"Tasks: {model} plans them when the run starts.")
        return ()
    plan = await list_tasks(
        run_spec, cache, base, lambda: pool.workspace(run_spec, box, base, "clean")
    )
    if isinstance(plan, Failed):
        raise NightcrewError(f"{plan.rejection.reason}\n{plan.rejection.output}".rstrip())
    done = sum(task.done for task in plan.tasks)
    size = (
        f"{len(plan.tasks) - done:,} to do, {done:,} done"
        if done
        else count(len(plan.tasks), "task")
    )
    screen.show(f"Tasks: {size}" + (f"; {plan.remark}" if plan.remark else ""))
    for task in plan.tasks:
        title = ", ".join(task.paths) if task.kind == "group" else task.title
        after = f" (after {some(task.after)})" if task.after else ""
        screen.show(f"  {task.id}  {one_line(title, 1000)}{' (done)' if task.done else after}")
    found = (path for task in plan.tasks if task.kind == "group" for path in task.paths)
    if absent := [one_line(path) for path in found if not cache.entry(base, path)]:
        screen.show(
            f"Warning: the repository has no {some(absent)}. A task fails unless its worker makes "
            f"such a path. {advice_on_absent(absent)}."
        )
    return plan.tasks


def _refusal(failure: Rejection, failing: tuple[str, ...] = (), causes: str = "") -> NightcrewError:
    advice = (
        "What the sandbox may have to do with it is below." if causes else "Look at repo.setup too."
    )
    parts = (red_base(failure.reason, failing, advice), failure.output.rstrip(), causes)
    return NightcrewError("\n".join(filter(None, parts)))
