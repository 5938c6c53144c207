"""The merge queue refuses exactly the culprits, in few gate runs, and keeps nothing long."""

import math
from itertools import combinations
from random import Random

import pytest

from planner.merge_queue import MOST_LINGER
from tests.simulation.merges import PACES, gate_runs
from tests.simulation.stage import Stage, task


@pytest.mark.parametrize("pace", PACES)
def test_64_changes_with_two_bad_take_at_most_24_gate_runs(pace):
    places = [(0, 1), (0, 63), (62, 63), *Random(pace).sample(list(combinations(range(64), 2)), 30)]
    assert max(gate_runs(64, bad, pace) for bad in places) <= 24


@pytest.mark.parametrize("bad", [0, 3, 13, 51])
def test_gate_runs_stay_near_the_information_bound(bad):
    bound = 1.5 * (math.log2(math.comb(256, bad)) + 1) + 4
    scattered = (Random(seed).sample(range(256), bad) for seed in range(3))
    for places in (range(bad), range(256 - bad, 256), *scattered):
        assert gate_runs(256, set(places)) <= bound


@pytest.mark.parametrize("seed", range(20))
def test_of_changes_that_fail_together_the_later_are_refused_and_no_others(seed):
    random = Random(seed)
    flaws = random.choices(["", "bad", "cat", "dog"], [12, 1, 1, 1], k=random.randint(2, 40))
    stage = Stage(task(f"t{n}") for n in range(len(flaws)))
    for number, flaw in enumerate(flaws):
        stage.work(f"t{number}", flaw)
    stage.gate()

    loser = {"cat": "dog", "dog": "cat"}.get(next((f for f in flaws if f in ("cat", "dog")), ""))
    expected = ["failed" if flaw in ("bad", loser) else "accepted" for flaw in flaws]
    assert [card.label for card in stage.state.board.cards.values()] == expected


def test_finished_work_lands_while_an_unrelated_task_is_stuck():
    stage = Stage([task("stuck"), task("done")])
    for _ in range(100):
        stage.wait(60)
    stage.work("done")
    stage.wait(MOST_LINGER)
    stage.gate()
    assert stage.label("done") == "accepted"


def test_a_chain_does_not_linger_even_behind_an_unrelated_change():
    chain = [task("t0"), *(task(f"t{n}", after=(f"t{n - 1}",)) for n in range(1, 5))]
    stage = Stage([task("stuck"), task("aside"), *chain])
    stage.claim(stage.job("stuck"))
    stage.work("aside")
    for link in chain[:-1]:
        stage.work(link.id)
        stage.gate()
        assert stage.label(link.id) == "accepted"


def test_a_clock_set_back_does_not_prolong_the_linger():
    stage = Stage([task("stuck"), task("done")])
    stage.work("done")
    stage.wait(-3600)
    stage.wait(MOST_LINGER)
    stage.gate()
    assert stage.label("done") == "accepted"
