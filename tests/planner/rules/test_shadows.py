"""A shadow judge holds nothing up for long, and takes little of the budget."""

import pytest

from common.domain.mission.mission import Budget, JudgeSpec
from common.domain.protocol import events as e
from common.domain.protocol.requests import Reserve
from planner.rules.shadows import PATIENCE_SECONDS
from tests.simulation.gate import GATE
from tests.simulation.stage import Stage, task


def shadowed(**keys):
    """A run that has landed all of its work, and whose shadow has begun to think."""
    stage = Stage([task("a")], judge=JudgeSpec(GATE, shadow="anthropic:x"), **keys)
    stage.work("a")
    stage.gate()
    (job,) = stage.state.shadow.open
    stage.claim(job)
    assert (stage.label("a"), stage.state.jobs.active["judge"]) == ("accepted", 0)
    return stage, stage.state.jobs.all[job]


def test_a_silent_shadow_delays_the_end_only_briefly():
    stage, job_row = shadowed()
    stage.wait(PATIENCE_SECONDS - 1)
    assert stage.state.going
    stage.wait(1)
    assert (stage.state.ended.status, job_row.result.verdict) == ("succeeded", None)


def test_a_pause_does_not_wait_for_a_shadow():
    stage, _ = shadowed()
    stage.report(e.PauseRequested())
    assert stage.state.stopped.kind == "pause"


@pytest.mark.parametrize(("usd", "granted"), [(0.09, True), (0.11, False)])
def test_a_shadow_gets_a_tenth_of_the_budget_and_never_stops_the_run(usd, granted):
    stage, job_row = shadowed(budget=Budget(usd=1))
    stage.turn(Reserve(1, e.Call("c", job_row.id, "shadow", "x", 1, usd)))
    assert ("c" in stage.state.ledger.out, bool(stage.state.ended)) == (granted, not granted)
