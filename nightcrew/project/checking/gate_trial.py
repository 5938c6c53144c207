"""The part of `nightcrew check` that tries set-up and the gate."""

import os
import re
from collections.abc import Callable
from contextlib import AsyncExitStack

from common.base.errors import NightcrewError
from common.base.text import count, one_line, some
from common.base.threads import blocking
from common.domain.fold.landing import red_base
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Rejection
from common.runtime.workspaces.pool import WorkspacePool
from common.runtime.workspaces.set_up import never_reused
from common.runtime.workspaces.workspace import Workspace
from common.sandbox import Sandbox
from judge.gate.canary import break_on_purpose
from judge.gate.gate_outcome import GateObservation, GateOutcome, assess, observe, run_gate
from judge.gate.retest import retest_for
from nightcrew.project.checking.dry_run import Show
from nightcrew.project.checking.worker_trial import look_for_workers

TESTS_PROBED = 3


def refusal(failure: Rejection, failing: tuple[str, ...] = (), causes: str = "") -> NightcrewError:
    advice = (
        "What the sandbox may have to do with it is below." if causes else "Look at repo.setup too."
    )
    headline = red_base(failure.reason, failing, advice)
    if failure.cause == "setup":
        headline = f"Set-up fails on the base: {failure.reason}. Correct repo.setup."
    parts = (headline, failure.output.rstrip(), causes)
    return NightcrewError("\n".join(filter(None, parts)))


async def try_gate(
    run_spec: RunSpec,
    pool: WorkspacePool,
    box: Sandbox,
    show: Show,
    diagnose: Callable[[Workspace, str], str],
) -> None:
    """`diagnose` gets the output of a gate that fails."""
    if run_spec.mission.planner.initialize:
        show("Gate: not tried. It must pass once the initializer has made the skeleton.")
        return
    async with AsyncExitStack() as stack:

        async def checked_out() -> Workspace:
            base = run_spec.source.base
            return await stack.enter_async_context(pool.workspace(run_spec, box, base, "fresh"))

        original = await checked_out()
        # Most of a run's gates get a copy of what set-up made, so that is what has to pass.
        workspace = await checked_out() if _describe_set_up(original, show) else original
        await look_for_workers(workspace, show)
        result = first = await run_gate(workspace, None, sets_baseline=True)
        if first.failure:
            await original.start_over()
            again = await observe(original)
            result = assess(again, run_spec, None, sets_baseline=True)
            if result.failure:
                output = again.outcome.output if again.outcome else result.failure.output
                raise refusal(result.failure, result.failing, diagnose(original, output))
            if workspace is not original:
                await _require_that_copies_work(workspace)
        show("Gate: passes on the base.")
        if first.failure:
            show(f"  Warning: it is flaky: {some(first.failing) or first.failure.reason}")
        await _try_breaking(workspace, result, show)


def _describe_set_up(workspace: Workspace, show: Show) -> bool:
    """Returns whether its result is copied to other worktrees."""
    if not (facts := workspace.set_up):
        return False
    run_spec, read = workspace.run_spec, facts.reads.paths
    names = sorted(one_line(os.fsdecode(path)) for path in read or ())
    files = (
        f"one of the {len(names):,} files that it reads" if names[1:] else "the file that it reads"
    )
    edit = f"edits {files} ({some(names, 8)})"
    obstacle = never_reused(run_spec, workspace.sandbox)
    if obstacle:
        show(f"Set-up: passes. It runs for every worktree and gate run, because {obstacle}.")
    elif facts.fixed:
        show(f"Set-up: passes. It runs for every worktree, because {facts.fixed}.")
    elif read is None:
        show("Set-up: passes. It runs for every commit, because it uses git or cannot be watched.")
    else:
        show(
            "Set-up: passes. Each host runs it once, and again for a tree that adds or deletes a "
            f"file{f', or {edit}' if names else ''}."
        )
    if secrets := some(run_spec.mission.repo.setup_env):
        if read is None:
            show(f"  Warning: it gets {secrets} on the base only. If it uses git, take that out.")
        else:
            but = f", and not for a tree that {edit}" if names else ""
            show(f"  Only set-up gets {secrets}{but}.")
        if workspace.sandbox.kind == "landlock" and workspace.sandbox.spec.proc:
            show("  Warning: with sandbox.proc, other commands can read its command lines.")
    return not (obstacle or facts.fixed)


async def _require_that_copies_work(workspace: Workspace) -> None:
    await workspace.start_over()
    if failure := (await run_gate(workspace, None, sets_baseline=True)).failure:
        raise NightcrewError(
            "The gate passes where set-up ran, and fails on a copy of set-up's result. Under "
            f"[repo], write `reuse_setup = false`.\n{failure.reason}\n{failure.output}".rstrip()
        )


async def _try_breaking(workspace: Workspace, result: GateOutcome, show: Show) -> None:
    run_spec = workspace.run_spec
    if baseline := result.baseline:
        known = f" Known failures: {some(baseline.known)}." if baseline.known else ""
        show(f"  Its report has {count(len(baseline.passing), 'passing test')}.{known}")
        if baseline.known and re.search(r"[;&|\n]", run_spec.mission.judge.gate.strip()):
            show(
                f"  Warning: the known failures excuse exit code {baseline.code}. If another "
                "step of the gate can fail, make it run first, or exit with another code."
            )
    else:
        show("  No JUnit report is read, so only a diff can show that a test has gone.")
    await workspace.start_over()
    tracked = await blocking(workspace.worktree.cache.tracked, run_spec.source.base)
    broken = await blocking(break_on_purpose, workspace.worktree.root, tracked)
    observed = await observe(workspace) if broken else None
    if observed and assess(observed, run_spec, baseline, sets_baseline=False).failure:
        show(f"  It can fail: it does with {count(broken, 'file')} broken on purpose.")
    elif broken:
        show(
            f"  Warning: it cannot be shown to fail. It still passes with "
            f"{count(broken, 'file')} broken on purpose, so it would accept anything. "
            "Make sure that it tests the code in its own folder, and not an installed copy."
        )
    await _try_probe(workspace, observed, show)


async def _try_probe(workspace: Workspace, observed: GateObservation | None, show: Show) -> None:
    """`observed` is the gate's run on the broken files, which are still in the worktree."""
    judge, base = workspace.run_spec.mission.judge, workspace.run_spec.source.base
    retest = retest_for(
        judge, lambda path: workspace.worktree.cache.contents(base, path).decode(errors="replace")
    )
    if retest is None:
        advice = "judge.retest, a command that runs only some tests, would speed that up."
        why = "judge.retest is false." if judge.retest is False else advice
        show(f"  A failure is searched with whole runs of the gate. {why}")
        return
    show(f"  A failure is searched with probes, by {retest.description}:")
    for form in retest.forms:
        show(f"    {one_line(form, 1000)}")
    outcome = observed and observed.outcome
    if not outcome or outcome.ok:
        return
    failures = retest.failed_tests(outcome.output, workspace.worktree.root)
    if not (tests := [failure.test for failure in failures[:TESTS_PROBED]]):
        show("  No probe was tried: with the broken files, the gate named no failing test.")
        return
    reproduced = (await retest.probe(workspace, tests)).failed
    await workspace.start_over()
    if failure := reproduced and (await retest.probe(workspace, tests)).failure:
        last = one_line(failure.output.strip().rpartition("\n")[2], 200)
        show(
            f"  Warning: a probe fails on the base too ({last}), so a search will need whole runs. "
            "Set judge.retest to a command that passes there."
        )
    elif reproduced:
        show("  A probe reproduces that failure, and passes on the base.")
    else:
        show(
            f"  Warning: a probe does not reproduce that failure "
            f"({some([one_line(test.id) for test in tests])}), so a search may need whole runs. "
            "Set judge.retest to a command that runs just the {tests} or {files} that it is given."
        )
