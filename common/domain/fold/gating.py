"""What is recorded as gate runs and probes begin and end. None of it moves a task or the head."""

from common.domain.fold.withdrawing import withdraw_search
from common.domain.protocol.jobs import GateCapacity, Gated, GateJob
from common.domain.state.merging import Merging, symptoms
from common.domain.state.phases import Unreviewed
from common.domain.state.search import GateRun, Head, Search
from common.domain.state.state import State


def assign(state: State, job: GateJob) -> None:
    merging = state.merging
    del merging.unassigned[job.id]
    state.jobs.all[job.id].job = job
    merging.clock += 1
    run = GateRun(job, began=merging.clock, overlapped=bool(merging.out))
    for other in merging.out.values():
        other.overlapped = True
    merging.out[job.id] = run
    if job.purpose in ("prove", "stack"):
        return
    if merging.search is None:
        unreviewed = any(change.task in state.tasks.lane(Unreviewed) for change in job.candidates)
        merging.search = Search(job.candidates, Head(0, job.onto, job.baseline), unreviewed)
        merging.awaits_reviews &= not unreviewed
    search = merging.search
    run.tree = search.head_at(job.onto).tree | search.tree_of(c.task for c in job.candidates)
    search.width = max(search.width, len(merging.out))


def record(state: State, job: GateJob, result: Gated) -> None:
    merging = state.merging
    run = merging.out.pop(job.id)
    merging.clock += 1
    run.ended, run.result = merging.clock, result
    merging.probes += result.probes
    merging.unconfined |= result.unconfined
    if result.seconds is not None and job.tests:
        state.statistics.probe_times.add(result.seconds)
    elif result.seconds is not None:
        measure(state, result.seconds)
        merging.passes += result.passed
        # A run that had to share the cores would have used more of them.
        cores = result.cores and result.cores * (2 if result.crowded else 1)
        merging.cost = GateCapacity(None, cores, result.memory_mb)
    if job.purpose == "stack":
        merging.stacked = run
    elif job.purpose == "prove":
        merging.proofs.append(run)
        _compare(state, run, merging.proofs)
        if not result.passed:
            # A batch that began beside it was to be judged against its baseline.
            withdraw_search(state)
    elif search := merging.search:
        left_out = search.tree_of((*result.conflicts, *result.redundant))
        search.dropped |= left_out
        run.tree &= ~left_out
        search.runs.append(run)
        if result.seconds is not None:
            _compare(state, run, search.runs)
        if job.tests:
            _compare_probes(state, run, search)


def measure(state: State, seconds: float) -> None:
    state.merging.durations.append(seconds)
    state.statistics.gate_times.add(seconds)


def _compare(state: State, run: GateRun, runs: list[GateRun]) -> None:
    """Learn what a whole run that passed says about the whole runs before it."""
    merging = state.merging
    if run.job.tests or not run.outcome.passed:
        return
    for other in runs:
        if other is run or other.job.tests or other.outcome.seconds is None:
            continue
        if other.outcome.passed:
            merging.coexists |= run.overlapped and _side_by_side(run.outcome, other.outcome)
        elif other.tree == run.tree and not other.flaked:
            other.flaked = True
            if merging.contended(other, state.mission):
                merging.clashes = True
            else:
                _note_flake(merging, symptoms(other.outcome), other.outcome.failing)
        elif not other.tree & ~run.tree and merging.copies_meet(state.mission):
            # Most often the head has moved since, so the very same tree is not run again.
            merging.clashes |= merging.contended(other, state.mission)


def _side_by_side(one: Gated, other: Gated) -> bool:
    longer = max(one.ended - one.began, other.ended - other.began)
    return min(one.ended, other.ended) - max(one.began, other.began) > longer / 2


def _compare_probes(state: State, run: GateRun, search: Search) -> None:
    """Only on a head is a flake known to be the test's own, and no change's doing."""
    if all(head.tree != run.tree for head in search.heads):
        return
    same = [other for other in search.runs if other.job.tests and other.tree == run.tree]
    passed = {tally.test for other in same for tally in other.outcome.tallies if tally.passes}
    for other in same:
        failed = tuple(t.test for t in other.outcome.tallies if t.failures and t.test in passed)
        if failed and not other.flaked and not state.merging.contended(other, state.mission):
            other.flaked = True
            _note_flake(state.merging, failed, failed)


def _note_flake(merging: Merging, found: tuple[str, ...], names: tuple[str, ...]) -> None:
    """A report and a runner name one test differently, and people should hear of it once."""
    if not all(symptom in merging.flakes for symptom in found):
        merging.flaky |= dict.fromkeys(names or found)
    merging.flakes.update(found)
