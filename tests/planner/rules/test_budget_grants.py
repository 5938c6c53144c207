"""A call's output cap is lowered before a budget refuses it or makes it wait."""

import pytest

from common.domain.mission.mission import Budget, Ceilings
from common.domain.protocol import events as e
from common.domain.protocol.conversation import Usage
from common.domain.protocol.requests import Proceed, Reserve
from planner.rules.request_handlers import answer
from planner.rules.safeguards import OUTAGE_FAILURES, UNTRIED_PATIENCE
from tests.simulation.stage import Stage, task

LEAST, EXTRA = 100, 900


def ask(stage, name, **more):
    job = stage.job(name)
    call = e.Call(f"{job}.1", job, "worker", "model", LEAST, 0.1, EXTRA, 0.001, **more)
    stage.turn(reserve := Reserve(stage.claim(job), call))
    return reserve


@pytest.mark.parametrize(
    ("budget", "extra"),
    [
        (Budget(tokens=10_000), EXTRA),
        (Budget(tokens=500), 200),
        (Budget(usd=0.5005), 200),
        (Budget(task=Ceilings(tokens=500)), 200),
        (Budget(tokens=LEAST), 0),
    ],
)
def test_a_call_gets_the_cap_that_leaves_as_much_again_free(budget, extra):
    stage = Stage([task("a")], budget=budget)
    reserve = ask(stage, "a")

    assert answer(stage.state, reserve) == Proceed(extra)
    reserved = stage.state.ledger.reserved
    assert (reserved.tokens, reserved.usd) == (LEAST + extra, pytest.approx(0.1 + extra / 1000))


def test_a_call_is_refused_only_below_the_smallest_cap():
    stage = Stage([task("a")], budget=Budget(tokens=LEAST - 1))
    ask(stage, "a")
    assert stage.state.stopped.kind == "budget"


def test_after_a_cut_off_a_call_waits_for_all_that_the_budget_has():
    stage = Stage([task("a"), task("b")], budget=Budget(tokens=1000))
    other, cut_off = ask(stage, "a"), ask(stage, "b", insists=True)
    assert answer(stage.state, cut_off) is None

    stage.report(e.CallSettled(other.call.id, "answered", Usage(50)))
    assert answer(stage.state, cut_off) == Proceed(1000 - 50 - LEAST)


@pytest.mark.parametrize("overloaded", [False, True])
def test_an_overload_before_the_first_answer_gets_the_whole_patience(overloaded):
    stage = Stage([task("a")])
    epoch = stage.claim(job := stage.job("a"))
    for number in range(OUTAGE_FAILURES):
        stage.turn(Reserve(epoch, e.Call(f"{job}.{number}", job, "worker", "model", 1, 0)))
        stage.report(e.CallSettled(f"{job}.{number}", "outage", overloaded=overloaded))
    stage.wait(UNTRIED_PATIENCE + 1)
    assert bool(stage.state.halt) != overloaded
