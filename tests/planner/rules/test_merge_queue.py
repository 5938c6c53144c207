"""The merge queue refuses exactly the culprits, in few gate-lengths, and keeps nothing long."""

import math
from random import Random

import pytest

from common.domain.mission.mission import JudgeSpec
from common.domain.protocol import events as e
from planner.rules.merge_queue import odds
from planner.rules.merge_queue.batching import MOST_WAIT
from tests.simulation.gate import GATE, STYLES
from tests.simulation.merges import failed, gate_lengths, merge
from tests.simulation.stage import Stage, task


def scattered(changes, bad, seed=0):
    return set(Random(seed).sample(range(changes), bad))


@pytest.mark.parametrize("bad", [1, 4, 13, 30])
def test_a_gate_that_names_its_failing_tests_runs_three_times_however_many_changes_are_bad(bad):
    places = scattered(128, bad)
    stage = merge(128, dict.fromkeys(places, "bad"), style="telling")

    assert failed(stage) == places
    assert len(stage.state.merging.durations) == 3


@pytest.mark.parametrize("style", ["vague", "misleading"])
def test_probes_find_the_culprits_when_the_evidence_points_at_nobody_or_at_the_innocent(style):
    assert gate_lengths(128, scattered(128, 4), style=style) <= 4


@pytest.mark.parametrize("bad", [0, 3, 13])
def test_one_judge_on_a_silent_gate_stays_near_the_information_bound(bad):
    # Each culprit has to fail a second time, and three are also tried in pairs.
    bound = 1.4 * math.log2(math.comb(128, bad)) + bad + 7
    for places in (set(range(bad)), set(range(128 - bad, 128)), scattered(128, bad)):
        assert gate_lengths(128, places) <= bound


def test_more_judges_search_a_silent_gate_sooner():
    one, four, sixteen = (gate_lengths(128, scattered(128, 4), judges) for judges in (1, 4, 16))
    assert one > 2 * four > 3 * sixteen


def test_paths_in_the_output_shorten_a_search_by_whole_runs():
    places = scattered(128, 4)
    assert gate_lengths(128, places, style="paths") < gate_lengths(128, places) / 2


@pytest.mark.parametrize("judges", [1, 4])
@pytest.mark.parametrize("style", STYLES)
def test_of_a_pair_that_fails_only_together_one_lands(style, judges):
    refused = failed(merge(32, {3: "cat", 11: "bad", 27: "dog"}, judges, style))
    assert refused in ({3, 11}, {11, 27})


@pytest.mark.parametrize("judges", [1, 4])
def test_a_pair_that_passes_only_together_lands_beside_a_bad_change_on_a_silent_gate(judges):
    assert failed(merge(12, {1: "defines", 6: "bad", 10: "calls"}, judges)) == {6}


@pytest.mark.parametrize("judges", [1, 4])
def test_a_change_whose_test_fails_only_when_run_by_itself_is_not_blamed(judges):
    assert failed(merge(12, {1: "reliant", 6: "spoiler"}, judges, "vague")) == {6}


def test_a_batch_has_no_limit():
    stage = merge(600, {})
    assert not failed(stage)
    assert len(stage.state.merging.durations) == 2


@pytest.mark.parametrize("style", STYLES)
def test_a_head_that_turns_red_stops_the_run_and_blames_nobody(style):
    stage = Stage(task(f"t{n}", f"f{n}") for n in range(8))
    stage.model.style, stage.model.is_down = style, lambda job: True
    for number in range(8):
        stage.work(f"t{number}")
    stage.gate()

    assert "no change is blamed" in stage.state.stopped.reason
    assert not any(row.setbacks for row in stage.state.tasks.rows.values())


def test_the_gate_queue_is_as_deep_as_the_runs_worth_making_and_pointless_ones_are_withdrawn():
    stage = Stage((task(f"t{n}", f"f{n}") for n in range(64)), judge=JudgeSpec(GATE, parallel=8))
    for number in range(64):
        stage.work(f"t{number}", "bad" * (number == 40))
    assert stage.state.jobs.depth["gate"] == 1
    batch = stage.claim_gate()
    stage.report(e.JobFinished(batch.id, stage.model.run(batch, stage.state.run_spec)))

    assert stage.state.jobs.depth["gate"] == 8
    stage.gate()
    assert failed(stage) == {40}
    assert not stage.state.jobs.open()


def test_a_tree_fails_twice_unless_its_test_has_flaked_and_then_until_chance_is_ruled_out():
    assert odds.failures_needed(flakes=0, passes=0) == 2
    for flakes, passes in ((1, 1), (1, 30), (3, 7), (10, 10)):
        needed = odds.failures_needed(flakes, passes)
        assert (flakes / (flakes + passes)) ** (needed - 1) < 0.001
        assert needed <= 12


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
    assert [row.label for row in stage.state.tasks.rows.values()] == expected


def test_finished_work_lands_while_an_unrelated_task_is_stuck():
    stage = Stage([task("stuck"), task("done")])
    for _ in range(100):
        stage.wait(60)
    stage.work("done")
    stage.wait(MOST_WAIT)
    stage.gate()
    assert stage.label("done") == "accepted"


def test_a_chain_does_not_wait_even_behind_an_unrelated_change():
    chain = [task("t0"), *(task(f"t{n}", after=(f"t{n - 1}",)) for n in range(1, 5))]
    stage = Stage([task("stuck"), task("aside"), *chain])
    stage.claim(stage.job("stuck"))
    stage.work("aside")
    for link in chain[:-1]:
        stage.work(link.id)
        stage.gate()
        assert stage.label(link.id) == "accepted"


def test_a_clock_set_back_does_not_prolong_the_wait():
    stage = Stage([task("stuck"), task("done")])
    stage.work("done")
    stage.wait(-3600)
    stage.wait(MOST_WAIT)
    stage.gate()
    assert stage.label("done") == "accepted"
