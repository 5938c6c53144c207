"""Whole runs keep every invariant, and the simulation notices when the core is made to lie."""

from collections import Counter
from typing import get_args

import pytest
from msgspec.structs import replace

from common.domain.fold import gating, landing, rebase, results, steering
from common.domain.fold.replay import Replay
from common.domain.mission.mission import Budget
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Change, Rejection
from common.domain.protocol import events as e
from common.domain.protocol.jobs import Attempted
from common.domain.protocol.requests import Reserve
from common.domain.state import locks
from common.domain.state.ledger import Spend
from common.domain.state.phases import Ready
from common.domain.state.task_table import TaskRow, TaskTable
from judge.gate.baseline import Baseline
from judge.gate.gate_outcome import assess
from planner.rules import budget_grants, decide, request_handlers
from planner.rules.merge_queue import odds
from planner.rules.merge_queue import rules as merge_queue
from planner.rules.merge_queue.facts import Facts
from tests.simulation import gate
from tests.simulation.kernel import Violation
from tests.simulation.stage import Stage, task
from tests.simulation.world import World

SEEDS = 250
# A flake and probes that disagree with the gate, which a search must still get past.
# In the last two, half of a coupled change fails alone, but is not why its batch fails.
RARE = (477, 1042, 1366, 34999, 64800)


def test_seeded_runs_keep_every_invariant_and_meet_every_event():
    heard = Counter()
    for seed in (*range(SEEDS), *RARE):
        world = World(seed)
        try:
            assert world.run().ended
        except Exception as error:
            error.add_note(f"python -m tests.simulation --first {seed} --runs 1 --log")
            raise
        heard += world.referee.heard
    # The simulation has no delivery, and so no signing.
    assert set(heard) == {event.__name__ for event in get_args(e.Event)} - {"Rewritten"}


def test_a_standstill_in_one_queue_is_not_prolonged_by_freeing_slots_in_another():
    stage = Stage([task("dead"), task("worked"), task("judged")], budget=Budget(usd=1))
    stage.finish("judged", Attempted(Change(stage.state.head, "other")))
    for name, role in (("dead", "worker"), ("judged", "judge"), ("worked", "worker")):
        job = stage.job(name)
        stage.turn(Reserve(stage.claim(job), e.Call(name, job, role, "model", 1, 0.9)))

    stage.wait(budget_grants.STANDSTILL_SECONDS)

    assert [x.job for x in stage.events if isinstance(x, e.JobReturned)] == [stage.job("judged")]


def test_a_seed_gives_the_same_log_every_time():
    first, second = World(11), World(11)
    first.run()
    second.run()
    assert first.log.entries == second.log.entries


def land_a_failed_batch(patch):
    real = gating.record
    patch(gating, "record", lambda s, job, result: real(s, job, replace(result, passed=True)))


def leave_the_report_out_of_the_gates_identity(patch):
    patch(RunSpec, "gate", property(lambda run_spec: run_spec.mission.judge.gate))


def let_any_tree_set_its_baseline(patch):
    patch(
        gate,
        "assess",
        lambda seen, run_spec, *_, **__: assess(seen, run_spec, None, sets_baseline=True),
    )


def tell_tests_apart_by_name_alone(patch):
    def new_failures(baseline, report):
        return [c for c in report if c.outcome == "failed" and c.name not in baseline.known]

    patch(Baseline, "new_failures", new_failures)
    patch(Baseline, "lost", lambda *_: [])


def trust_that_the_head_still_passes(patch):
    real = Facts.__init__

    def facts(self, state):
        real(self, state)
        self.has_head = False

    patch(Facts, "__init__", facts)


def forget_that_the_gate_has_flaked(patch):
    patch(odds, "failures_needed", lambda flakes, passes: 2)


def redo_a_landed_task(patch):
    patch(landing, "deliver", lambda state, row, *_: state.tasks.move(row, Ready()))


def let_a_finished_job_be_claimed(patch):
    real = request_handlers._claimable

    def claimable(state, claim):
        job_row = state.jobs.all[claim.job]
        return job_row if job_row.result else real(state, claim)

    patch(request_handlers, "_claimable", claimable)


def take_calls_to_be_free(patch):
    patch(budget_grants, "worst_case", lambda call: Spend())


def forget_that_folders_hold_files(patch):
    patch(locks, "folders_above", lambda path: ())


def ignore_after(patch):
    patch(TaskRow, "early", False)


def count_a_move_twice(patch):
    real = TaskTable.move

    def move(task_table, row, phase):
        real(task_table, row, phase)
        task_table.counts["held"] += phase.label == "held"

    patch(TaskTable, "move", move)


def read_the_clock_in_the_scheduler(patch):
    real = Replay.begin

    def begin(replay, at, seen=None, *, taking_over=False):
        return real(replay, at + (seen is None) / 1000, seen, taking_over=taking_over)

    patch(Replay, "begin", begin)


def wait_for_a_dead_holders_call(patch):
    patch(decide, "_RULES", [r for r in decide._RULES if r is not budget_grants.break_standstill])


def blame_the_first_of_a_failed_batch(patch):
    def blame(state, now):
        search = state.merging.search
        if search and len(search.runs) == 1 and not search.runs[0].outcome.passed:
            rejection = Rejection("gate", "it failed", job=search.runs[0].job.id)
            return e.SearchEnded((e.Blame(search.changes[0].task, rejection),))
        return None

    rules = list(decide._RULES)
    rules.insert(rules.index(merge_queue.advance), blame)
    patch(decide, "_RULES", rules)


def forget_what_an_order_interrupts(patch):
    patch(results, "interrupt", results.withdraw)


def move_the_branch_in_mid_rebase(patch):
    patch(rebase, "begin", lambda state: None)


def reopen_only_the_first_task(patch):
    real = steering.retry
    patch(steering, "retry", lambda state, tasks: real(state, tasks[:1]))


def run_out_of_retries_early(patch):
    patch(budget_grants, "out_of_retries", lambda state: state.retries > 0)


@pytest.mark.parametrize(
    ("plant", "invariant", "first"),
    [
        (land_a_failed_batch, "gated", 3),
        (redo_a_landed_task, "repaid", 0),
        (let_a_finished_job_be_claimed, "once", 0),
        (take_calls_to_be_free, "bill", 2),
        (forget_that_folders_hold_files, "overlap", 1),
        (ignore_after, "after", 0),
        (count_a_move_twice, "recount", 11),
        (read_the_clock_in_the_scheduler, "replay", 0),
        (wait_for_a_dead_holders_call, "ends", 1095),
        (blame_the_first_of_a_failed_batch, "blame", 3),
        (leave_the_report_out_of_the_gates_identity, "baseline", 58),
        (let_any_tree_set_its_baseline, "red", 24),
        (tell_tests_apart_by_name_alone, "red", 107),
        (trust_that_the_head_still_passes, "blame", 31),
        (forget_that_the_gate_has_flaked, "blame", 315),
        (run_out_of_retries_early, "reason", 0),
        (forget_what_an_order_interrupts, "repaid", 51),
        (move_the_branch_in_mid_rebase, "lost", 4),
        (reopen_only_the_first_task, "order", 11),
    ],
)
def test_a_planted_bug_breaks_its_invariant(monkeypatch, plant, invariant, first):
    """`first` is a seed that shows it, which saves a search until the simulation changes."""

    def broken_by(seed):
        try:
            World(seed).run()
        except Violation as violation:
            return violation.invariant

    plant(monkeypatch.setattr)
    assert invariant in map(broken_by, range(first, first + 10 * SEEDS))
