"""Readers fold a log in the order in which its scheduler saw it."""

from common.domain.fold.replay import Replay
from common.domain.protocol import events as e
from tests.simulation.stage import run_spec

STARTED = e.LogEntry(e.FORMAT, 0.0, (e.RunStarted(run_spec()),))


def decision(at, seen, *events):
    return e.LogEntry(e.FORMAT, at, events, seen)


def fed(*entries, listener=None):
    replay = Replay(listener)
    for sequence, entry in enumerate((STARTED, *entries), 1):
        replay.feed(sequence, entry)
    return replay


def test_a_report_takes_effect_after_a_decision_that_did_not_know_of_it():
    heard = []
    fed(
        e.LogEntry(e.FORMAT, 1.0, (e.CancelRequested(),)),
        decision(2.0, 1, e.IterationStarted(1)),
        decision(3.0, 2),
        listener=lambda state, event, at: heard.append(type(event)),
    )
    assert heard == [e.RunStarted, e.IterationStarted, e.CancelRequested]


def test_time_with_no_scheduler_does_not_count():
    first, second = (decision(at, 1, e.SchedulerStarted("planner")) for at in (0.0, 100.0))
    assert fed(first, decision(10.0, 1), second, decision(105.0, 1)).state.elapsed == 15
