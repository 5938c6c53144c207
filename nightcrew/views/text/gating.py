"""The merge queue in words: what a gate job is for, and how far a search has come."""

from common.base.text import count, duration, one_line, some
from common.domain.protocol.jobs import NAMES_KEPT, Gated, GateJob
from common.domain.state.state import State


def subject(job: GateJob) -> str:
    """The changes that it runs on."""
    changes = job.candidates
    if not changes:
        return job.onto[:10]
    if changes[0].parts:
        return f"the whole of {count(len(changes[0].parts), 'change')}"
    searching = job.purpose not in (None, "batch", "stack")
    if searching and len(changes) <= 3:
        return some([change.task for change in changes])
    return count(len(changes), "change")


def doing(state: State, job: GateJob) -> str:
    if job.purpose is None and state.format > 1 and not state.jobs.all[job.id].epoch:
        return "a place at the gate"
    what = subject(job)
    if job.purpose == "stack":
        return f"adding {what} to the whole"
    why = {"confirm": ", to confirm a suspect", "head": ", without the suspects"}
    why |= dict.fromkeys(("split", "prefix"), ", to find a bad one")
    action = f"probing {_tests(job)}" if job.tests else "running the gate"
    return f"{action} on {what}{why.get(job.purpose or '', '')}"


def outcome(job: GateJob, result: Gated) -> str:
    how = "passes" if result.passed else "fails"
    what = subject(job) if job.purpose else None
    what = what or (count(len(result.commits), "change") if job.candidates else job.onto[:10])
    if job.tests and not any(tally.passes or tally.failures for tally in result.tallies):
        how = "could not run"
    action = f"a probe of {_tests(job)}" if job.tests else "the gate"
    text = f"{action} {how} on {what} ({duration(result.seconds or 0)}, {job.id})"
    named = not (result.passed or job.tests) and result.failing
    if named and len(result.failing) >= NAMES_KEPT:
        return f"{text}: {', '.join(result.failing[:3])} and at least {NAMES_KEPT - 3} more"
    return f"{text}: {some(result.failing, 3)}" if named else text


def clashes(state: State) -> str:
    """Nothing, unless runs of the gate have made each other fail."""
    return state.merging.clashes * (
        "The gate failed beside another run of itself, and passed alone, so it then ran one at a "
        "time. Give each run its own ports and folders, or set judge.parallel = 1."
    )


def search(state: State, elapsed: float) -> str:
    """Nothing, unless a batch has failed. `elapsed` is the run's own time."""
    found = state.merging.search
    if not found or all(run.outcome.passed for run in found.runs):
        return ""
    probes = sum(run.outcome.probes for run in found.runs)
    gates = sum(not run.job.tests for run in found.runs)
    first = state.jobs.all[found.runs[0].job.id]
    cleared = "passed" if found.unreviewed else "landed"
    return (
        f"Searching a batch of {count(len(found.changes), 'change')} for "
        f"{duration(max(0.0, elapsed - first.filed))}: {found.landed.bit_count():,} {cleared}, "
        f"after {count(gates, 'gate run')} and {count(probes, 'probe')}."
    )


def totals(state: State) -> str:
    merging = state.merging
    more = ((merging.probes, "probe"), (merging.redos, "redo"))
    parts = [count(len(merging.durations), "gate run"), *(count(*part) for part in more if part[0])]
    return ", ".join(parts)


def _tests(job: GateJob) -> str:
    return one_line(job.tests[0].id, 80) if len(job.tests) == 1 else count(len(job.tests), "test")
