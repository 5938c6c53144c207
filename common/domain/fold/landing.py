"""How the merge queue's decisions move the head and the tasks. Nothing else moves the head on."""

from msgspec.structs import replace

from common.domain.fold import rebase, together
from common.domain.fold.results import UNCHANGED, deliver, end_run, reject
from common.domain.fold.withdrawing import reopen, withdraw_gate, withdraw_search
from common.domain.mission.run_spec import Source
from common.domain.mission.task import Change
from common.domain.protocol.events import Blame, Halt, PassAccepted, RunEnded
from common.domain.protocol.jobs import Gated, GateJob
from common.domain.state.merging import WHOLE
from common.domain.state.phases import Ended, Queued, Unreviewed, Worked
from common.domain.state.search import Head
from common.domain.state.state import Landing, State, Streak

_REDUNDANT = Ended("skipped", "its change was there already")


def accept(state: State, event: PassAccepted) -> bool:
    """Act on a pass. False unless it is one of the whole gate, as it is now, on the head."""
    merging, search = state.merging, state.merging.search
    runs = (*merging.proofs, merging.stacked, *(search.runs if search and state.sound else ()))
    run = next((run for run in runs if run and run.job.id == event.job), None)
    if run is None or run.job.tests or not run.outcome.passed:
        return False
    job, result = run.job, run.outcome
    merging.clock += 1
    if job.purpose == "prove":
        merging.proofs = []
        prove(state, job, result)
    elif job.purpose == "stack":
        merging.stacked = None
        _settle_the_rest(state, together.extend(state, result))
    elif search and job.onto == (search.heads[-1].commit if search.unreviewed else state.head):
        merging.refills = 0
        if search.unreviewed:
            _send_for_review(state, job, result)
        else:
            land(state, job, together.landed(state, result))
        if result.commits:
            search.heads.append(Head(run.tree, result.head, job.id))
        if not search.pending or (search.unreviewed and not event.searches_on):
            withdraw_search(state)
    else:
        return False
    return True


def _send_for_review(state: State, job: GateJob, result: Gated) -> None:
    merging, search = state.merging, state.merging.search
    assert search
    for task in (*(task for task, _ in result.commits), *result.redundant):
        row = state.tasks.rows[task]
        if isinstance(row.phase, Unreviewed):
            row.passed_gate = row.phase.change
            state.tasks.move(row, Worked(row.phase.change))
            merging.in_review.add(task)
    # Otherwise, what they conflict with may yet be refused.
    if job.onto == state.head and not (result.commits or result.redundant):
        _redo(state, result)
    merging.awaits_reviews |= bool(search.dropped)


def land(state: State, job: GateJob, result: Gated) -> None:
    rows, stacked = state.tasks.rows, tuple(task for task, _ in result.commits)
    state.merging.landed += len(stacked)
    if stacked:
        state.landings.append(Landing(result.head, stacked, state.gate_version, job.id))
        state.iteration.gained += len(stacked)
        state.streak = Streak()
    for task, commit in result.commits:
        rows[task].commit = commit
        deliver(state, rows[task], result.head, Ended("accepted"))
    _settle_the_rest(state, result)


def _settle_the_rest(state: State, result: Gated) -> None:
    rows = state.tasks.rows
    for row in (rows[task] for task in result.redundant):
        deliver(
            state, row, result.head, UNCHANGED if row.change and row.change.empty else _REDUNDANT
        )
    _redo(state, result)


def _redo(state: State, result: Gated) -> None:
    rows = state.tasks.rows
    for task in result.conflicts:
        # The head moved under the change. That is nobody's failure, and costs no attempt.
        rows[task].attempts -= 1
        rows[task].tries_on_rung -= 1
        state.merging.redos += 1
        state.tasks.redo(rows[task], result.collisions.get(task, ()))


def prove(state: State, job: GateJob, result: Gated) -> None:
    """The gate passed on the base, on a new base, or on the head after the gate was edited."""
    source, state.rewrites.next_source = state.rewrites.next_source, None
    state.merging.known_failures = result.failing
    if source:
        _rebuild_on(state, source)
    last = state.landings.pop() if state.landings else Landing(job.onto)
    state.landings.append(replace(last, gate=state.gate_version, baseline=job.id))


def refuse_head(state: State, job_id: str, result: Gated) -> None:
    """The gate keeps failing with no change to blame."""
    source, state.rewrites.next_source = state.rewrites.next_source, None
    withdraw_gate(state)
    if not state.landings:
        advice = "If it passes by hand, `nightcrew check` looks for the cause."
        reason = red_base(result.reason, result.failing, advice)
        end_run(state, RunEnded("refused", reason, result.output))
        return
    where = "the branch as it is"
    if source:
        where = "the new base, so the run keeps its old one until the next `nightcrew rebase`"
    elif state.proven:
        where += ", where it passed before, so no change is blamed"
    link = f" (the whole output: nightcrew show {job_id})" if result.output else ""
    reason = f"the gate fails on {where}: {result.reason}{link}"
    state.halt = Halt("environment", f"{reason}\n{result.output}")


def red_base(reason: str, failing: tuple[str, ...], advice: str) -> str:
    return (
        f"The gate fails on the base, before any change: {reason}. "
        f"Make it pass there, or correct judge.gate. {advice}"
    ) + " To accept tests that fail already, set judge.known_failures." * bool(failing)


def end_search(state: State, blamed: tuple[Blame, ...]) -> None:
    merging = state.merging
    assert merging.search
    merging.fruitful = bool(merging.search.landed)
    merging.awaits_reviews |= merging.search.unreviewed and not blamed
    merging.refills = 0 if blamed else merging.refills + 1
    merging.culprits += len(blamed)
    withdraw_search(state)
    for blame in blamed:
        if blame.task == WHOLE:
            together.refuse(state, blame.rejection)
        else:
            reject(state, state.tasks.rows[blame.task], blame.rejection)


def _rebuild_on(state: State, source: Source) -> None:
    """Send all that had landed through the merge queue again, each change in its turn."""
    rebase.begin(state)
    rows = state.tasks.rows
    again = [rows[task] for landing in state.landings for task in landing.tasks]
    # A task that added nothing may have relied on one that did, or fail its check by now.
    again += [
        row
        for row in rows.values()
        if row.label == "skipped"
        and row.change
        and (
            not row.change.empty
            or row.task.paths
            or state.run_spec.check(row.task)
            or any(other.task.after for other in row.lineage())
        )
    ]
    for row in rows.values():
        row.former = row.former or Change(state.base, state.head)
    state.rewrites.former_heads.update(state.merging.draft.heads)
    again += together.unstack(state)
    for row in again:
        assert row.change
        row.kept = Queued(row.change, state.elapsed)
    reopen(state, again)
    state.run_spec = replace(state.run_spec, source=source)
    state.version += 1
    state.rewrites.former_heads.update(landing.head for landing in state.landings)
    state.landings = []
    # The new base may have paths that the search would have found.
    if state.iteration.planned and state.mission.planner.searches:
        state.iteration.planned, state.iteration.plan_job = False, None
