"""One run of the gate on a tree, and whether it counts as a pass."""

import re
from typing import NamedTuple

from common.bench import Bench
from common.record import Record
from common.runners import Site, read_any
from common.task import Rejection
from common.text import one_line, some
from common.threads import blocking
from judge import junit

NAMES_KEPT = 50

_GAVE_UP = re.compile(r"--bail\b|stopping after \d+ failure|Interrupted: \d+ error")


class Standard(Record, frozen=True):
    """What a tree that passed holds the trees after it to."""

    passing: tuple[str, ...] = ()
    # With `judge.known_failures`: the tests that have always failed, and the gate's exit code.
    known: tuple[str, ...] = ()
    code: int = 0


class Trial(NamedTuple):
    failure: Rejection | None
    # The tests that made it fail, as far as they can be named.
    failing: tuple[str, ...] = ()
    standard: Standard | None = None


async def run_gate(bench: Bench, before: Standard | None = None) -> Trial:
    """With no `before`, this tree sets the standard."""
    charter, root = bench.charter, bench.worktree.root
    judge = charter.mission.judge
    # Workers rely on the smoke test passing at the head, so it is part of the gate.
    if charter.smoke and (failure := await bench.require("smoke test", "gate", charter.smoke)):
        return Trial(failure)
    pattern = junit.report_pattern(judge)
    for planted in junit.report_files(root, pattern) if pattern else ():
        planted.unlink()
    outcome = await bench.perform("gate", judge.gate)
    failure = None if outcome.ok else bench.rejection("gate", "gate", judge.gate, outcome)
    report = await blocking(junit.read, root, pattern) if pattern else None
    if report is None:
        if pattern and not failure and (judge.junit or before):
            reason = f"the gate left no JUnit report that can be read at {pattern}"
            return Trial(Rejection("gate", reason, bench.evidence(outcome)))
        return Trial(
            failure,
            tuple(map(one_line, read_any(outcome.output, Site()).failures))[:NAMES_KEPT]
            if failure
            else (),
        )

    if before is None:
        tolerated = judge.known_failures and not outcome.timed_out
        if (
            tolerated
            and failure
            and (not report.passed or _GAVE_UP.search(judge.gate + outcome.output))
        ):
            reason = (
                f"{failure.reason} without running all of its tests, so judge.known_failures would "
                "accept anything. Take out -x, --maxfail or --bail, and mend errors in collection"
            )
            return Trial(Rejection("gate", reason, failure.output))
        before = Standard((), report.failed, outcome.code) if tolerated else Standard()
    known = frozenset(before.known)
    if new := [name for name in report.failed if name not in known]:
        reason = failure.reason if failure else "the gate exited with 0"
        failed = Rejection("gate", f"{reason}; failing: {some(new)}", bench.evidence(outcome))
        return Trial(failed, tuple(new[:NAMES_KEPT]))
    # Known failures excuse the exit code that they caused on the base, and no other.
    if failure and not (report.failed and outcome.code == before.code and not outcome.timed_out):
        return Trial(failure)
    if missing := junit.lost(before.passing, report, judge.relax):
        reason = (
            f"tests that passed before are gone or skipped: {some(missing)}. "
            "If that is meant, name them in judge.relax"
        )
        return Trial(Rejection("gate", reason, "\n".join(missing[:NAMES_KEPT])))
    # A known failure that a change has mended must stay mended.
    return Trial(None, standard=Standard(report.passed, report.failed, before.code))
