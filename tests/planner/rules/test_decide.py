"""Corners of the scheduler's rules that random runs seldom reach."""

from common.domain.mission.mission import ApprovalSpec, Budget, Ceilings, PlannerSpec, Rung
from common.domain.mission.task import Change, Rejection
from common.domain.protocol import events as e
from common.domain.protocol.conversation import Usage
from common.domain.protocol.jobs import Attempted, EndIteration, Failed, Planned
from common.domain.protocol.requests import Reserve
from planner.rules.budget_grants import PROGRAM_STANDSTILL_SECONDS, STANDSTILL_SECONDS
from tests.simulation.stage import Stage, task

FAILED = Failed(Rejection("command", "it failed"))


def reserve(stage, name, usd):
    job = stage.job(name)
    stage.turn(Reserve(stage.claim(job), e.Call(f"{job}.1", job, "worker", "model", 1, usd)))
    return job


def test_a_pilot_lets_the_skeleton_have_another_attempt():
    stage = Stage(pilot=2, planner=PlannerSpec(model="large", initialize=True))
    stage.finish("skeleton", FAILED)
    assert stage.label("skeleton") == "working"


def test_a_pilot_asked_for_on_resuming_holds_back_the_tasks_not_yet_begun():
    stage = Stage(task(f"t{n}") for n in range(20))
    stage.claim(stage.job("t0"))
    stage.report(e.Resumed(alone=True, pilot=2))
    assert stage.label("t0") == "working"
    assert stage.state.tasks.counts["working"] == 3


def test_the_first_iteration_draws_no_warning_about_iterations():
    assert not Stage([task("a")], budget=Budget(iterations=1)).state.warned


def test_a_host_that_slept_uses_up_no_time_budget():
    stage = Stage([task("a")], budget=Budget(time="1h", task=Ceilings(time="10m")))
    stage.claim(stage.job("a"))
    stage.wait(8 * 3600)
    assert stage.state.going
    assert stage.label("a") == "working"


def test_a_tasks_time_adds_up_over_its_holders():
    stage = Stage([task("a")], budget=Budget(task=Ceilings(time="90s")))
    job = stage.job("a")
    for _ in range(2):
        epoch = stage.claim(job)
        stage.wait(50)
        stage.report(e.JobReturned(job, epoch))
    assert stage.label("a") == "failed"


def test_a_call_that_waits_on_a_silent_holder_gives_up_its_slot():
    stage = Stage([task("silent"), task("waiting")], budget=Budget(usd=1))
    silent, waiting = reserve(stage, "silent", 0.6), reserve(stage, "waiting", 0.6)
    stage.wait(STANDSTILL_SECONDS)
    assert (list(stage.state.jobs.running), list(stage.state.jobs.queued)) == (
        [silent],
        [waiting],
    )


def test_a_program_that_would_start_over_keeps_its_slot_for_longer():
    worker = (Rung(command="agent", via="openai:m"),)
    stage = Stage([task("slow"), task("paid")], budget=Budget(usd=10), worker=worker)
    paid = reserve(stage, "paid", 0.1)
    stage.report(e.CallSettled(f"{paid}.1", "answered", Usage(1, 1), 0.1))
    reserve(stage, "slow", 2)
    stage.turn(Reserve(1, e.Call(f"{paid}.2", paid, "worker", "model", 1, 9)))

    for _ in range(round(PROGRAM_STANDSTILL_SECONDS / STANDSTILL_SECONDS)):
        assert paid in stage.state.jobs.running
        stage.wait(STANDSTILL_SECONDS)
    assert paid in stage.state.jobs.queued


def test_a_run_does_not_stop_for_money_that_no_job_needs_any_more():
    stage = Stage([task("dear"), task("other")], budget=Budget(usd=1))
    reserve(stage, "dear", 2)
    stage.finish("dear", FAILED)
    stage.land("other")
    assert stage.state.ended


def test_nobody_is_asked_to_approve_a_plan_that_the_judge_has_ended():
    tasks = [task("a"), task("b"), task("area", kind="area", after=("a",))]
    stage = Stage(tasks, planner=PlannerSpec(model="large"), approval=ApprovalSpec(plan=True))
    stage.report(e.Ruled("plan", approved=True))
    stage.land("a")
    stage.finish("area", Planned((task("part"),)))
    assert "plan" in stage.state.waits
    stage.finish("b", Attempted(Change("c0", "c0")))
    stage.finish("b", EndIteration("the plan is wrong"))
    assert not stage.state.waits


def test_a_rolled_back_task_that_fails_is_not_hidden_by_a_newer_plan():
    stage = Stage([task("old"), task("bad")], planner=PlannerSpec(model="large"))
    stage.land("old")
    stage.finish("bad", FAILED)
    stage.finish("bad", Planned(()))
    stage.report(e.JobFinished(stage.state.iteration.plan_job, Planned((task("new"),))))
    stage.report(e.RolledBack("c0"))
    stage.finish("old", FAILED)
    stage.finish("old", Planned(()))
    stage.land("new")
    assert not stage.state.ended
    assert stage.state.iteration.number == 3


def test_a_task_that_fails_while_the_run_halts_is_failed_before_it_stops():
    stage = Stage([task("a"), task("b")], budget=Budget(breaker=1))
    stage.claim(stage.job("b"))
    stage.finish("a", FAILED)
    assert stage.state.halt

    stage.finish("b", FAILED)

    assert stage.state.stopped
    assert stage.label("b") == "failed"
