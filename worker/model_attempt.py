"""An attempt by a model: what it is shown first, and what it is told when it stops too soon."""

import os
from typing import Any

from msgspec import Struct

from common.agent import toolbox
from common.agent.caller import Caller
from common.agent.files import show_files
from common.agent.loop import Agent, Brief, GaveUp
from common.agent.prompt import fenced, instructions, joined, section
from common.agent.tool import Tool
from common.base.text import clip, one_line
from common.base.threads import blocking
from common.domain.mission.task import Change, Rejection, Task
from common.domain.protocol.conversation import ToolCall
from common.domain.protocol.jobs import Attempted, Failed, Result, WorkJob
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.findings_command import listed, silenced
from common.runtime.workspaces.weakened_tests import effect_on_tests
from common.runtime.workspaces.workspace import Workspace
from common.test_runners.evidence import shorten
from worker.amendments import AMEND, Amendments
from worker.previous_change import carry_on, last_refused
from worker.task_prompt import brief

HANDOFF_BYTES, FILE_BYTES, CHECK_BYTES = 2000, 32_000, 4000


class GiveUp(Struct):
    """End this attempt as failed, because the task cannot be done here."""

    reason: str


async def _give_up(arguments: GiveUp, _: ToolCall) -> str:
    raise GaveUp("refusal", f"the model gave up: {one_line(arguments.reason, 600)}")


async def by_model(
    job_context: JobContext,
    job: WorkJob,
    workspace: Workspace,
    caller: Caller,
    failure: Rejection | None,
) -> Result:
    """`failure` is the check's on the untouched files, if it has been run."""
    run_spec = job_context.run_spec
    carried = await carry_on(job_context, job, workspace)
    amendments = Amendments(run_spec, job.task, job_context.earlier)
    tools: list[Tool[Any]] = [
        *toolbox.for_making_changes(job_context, workspace),
        *([amendments.tool] if run_spec.mission.planner.model else []),
        Tool("give_up", GiveUp, _give_up),
    ]

    async def opening() -> str:
        refused, checked = last_refused(job), ""
        errors = refused.rejection.output if refused else ""
        # A refusal of these very files has said what is wrong with them.
        same = refused and (carried or (refused.change and refused.change.empty))
        if not (refused and same and refused.rejection.cause in ("check", "gate", "review")):
            known, space = None if carried else failure, min(CHECK_BYTES, caller.room // 16)
            checked = await _check_so_far(workspace, job.task, known, space)
            errors = joined(checked, listed(job.task.findings))
        space = min(FILE_BYTES, caller.room // 4)
        return joined(await _files(job_context, job.task, workspace, space, errors), checked)

    instructed = Brief(
        instructions("worker", "worker"),
        await brief(job_context, job, workspace, caller.room, carried=carried),
        tools,
        lambda: _objection(job_context, workspace, amendments.task),
        method=instructions("worker", "method"),
        opening=opening,
    )
    try:
        handoff = await Agent(job_context, workspace, caller, instructed).run()
    except GaveUp as error:
        return Failed(error.rejection, await job_context.save(workspace))
    amended = None if amendments.task == job.task else amendments.task
    change = await job_context.save(workspace)
    # The summary points out an idle worker by quoting it.
    if change.empty and not handoff.strip():
        handoff = "The worker gave no reason."
    return Attempted(change, clip(handoff, HANDOFF_BYTES), amended=amended)


async def _files(
    job_context: JobContext, task: Task, workspace: Workspace, space: int, errors: str
) -> str:
    cache, worktree = job_context.cache, workspace.worktree

    def shown() -> str:
        changed = cache.changed(Change(worktree.base, worktree.commit))
        paths = list(dict.fromkeys((*task.paths, *changed)))
        return show_files(cache, worktree.commit, worktree.root, paths, space, errors)

    return workspace.secrets.mask(await blocking(shown))


async def _check_so_far(
    workspace: Workspace, task: Task, failure: Rejection | None, space: int
) -> str:
    if not (check := workspace.run_spec.check(task)):
        return ""
    if not failure:
        commit = workspace.worktree.commit
        failure = await workspace.require("check, before any change,", "check", check, task.paths)
        await workspace.restore(commit)
    if not failure:
        return section("The check on these files", "It passes.")
    printed = fenced(shorten(failure.output, space)) or "It prints nothing."
    return section("The check fails on these files", printed)


async def _objection(job_context: JobContext, workspace: Workspace, task: Task) -> str | None:
    """Try what the judge will try, while the model can still put it right."""
    run_spec, cache = job_context.run_spec, job_context.cache
    mission, change = run_spec.mission, await job_context.save(workspace)
    edits = await blocking(cache.edits, change)
    if overstep := run_spec.trespass([os.fsdecode(edit.path) for edit in edits], task):
        widens = mission.planner.model and overstep.cause == "scope" and not mission.repo.allow
        other = f", or if the task needs it, add the paths with {AMEND}" if widens else ""
        return f"Not done yet: you {overstep.reason}. Undo that{other}."
    if how := (await blocking(effect_on_tests, cache, run_spec, task, edits)).weakened:
        other = "If the task cannot be done so, give up and say which tests are in the way"
        if mission.planner.model and mission.judge.model and how.startswith("deleted"):
            other = f"If they are obsolete, name their files with {AMEND} instead"
        return f"Not done yet: you {one_line(how, 400)}. Put them back. {other}."
    if how := await blocking(silenced, cache, run_spec, edits):
        return f"Not done yet: you {how}, which hides findings. Undo that, and remove their cause."
    if not (check := run_spec.check(task)):
        return None
    failure = await workspace.require("check", "check", check, task.paths)
    await workspace.restore(change.commit)
    return joined(f"Not done yet: {failure.reason}.", fenced(failure.output)) if failure else None
