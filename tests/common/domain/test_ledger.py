"""A call counts at its worst case until the truth is known, and the truth counts once."""

import pytest

from common.domain.protocol.conversation import Usage
from common.domain.protocol.events import Call, CallSettled
from common.domain.state.ledger import Ledger, Spend

WORST, REAL = Spend(1.0, 100, 1), Spend(0.25, 25, 1)
ANSWERED = CallSettled("call", "answered", Usage(25), 0.25)


@pytest.fixture
def ledger():
    ledger = Ledger()
    ledger.waiting["call"] = Call("call", "j1", "worker", "model", 100, 1.0)
    ledger.grant("call")
    return ledger


def test_a_call_that_settles_twice_is_charged_once(ledger):
    assert ledger.reserved == WORST
    ledger.settle(ANSWERED, 0)
    ledger.settle(ANSWERED, 0)
    assert (ledger.spent, ledger.reserved) == (REAL, Spend())


def test_an_abandoned_call_costs_its_worst_case_until_its_holder_reports(ledger):
    ledger.give_up("call")
    assert (ledger.spent, ledger.reserved) == (WORST, Spend())
    ledger.settle(ANSWERED, 0)
    assert ledger.spent == ledger.by_job["j1"] == REAL


@pytest.mark.parametrize(("ending", "cost"), [("lost", WORST), ("rate_limit", Spend())])
def test_a_failed_call_costs_something_only_if_it_may_have_been_billed(ledger, ending, cost):
    ledger.settle(CallSettled("call", ending), 0)
    assert ledger.spent == cost


def test_a_lost_call_whose_bill_is_known_to_be_lower_costs_that(ledger):
    ledger.settle(CallSettled("call", "lost", Usage(25), 0.25), 0)
    assert (ledger.spent, ledger.tallies["worker", "model"].lost_usd) == (REAL, 0.25)
