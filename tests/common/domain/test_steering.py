"""Rollbacks, rebases, edits and answers leave the order of tasks and the gate's word intact."""

from common.domain.mission.mission import JudgeSpec
from common.domain.mission.run_spec import Source
from common.domain.mission.task import Change, Rejection
from common.domain.protocol import events as e
from common.domain.protocol.jobs import Accept, Attempted, Failed
from tests.simulation.gate import STRICT_GATE, rules_of
from tests.simulation.repository import BASE, Patch
from tests.simulation.stage import Stage, run_spec, task

FAILED = Failed(Rejection("command", "it failed"))


def rebase(stage, *flaws):
    stage.report(e.BaseMoved(Source(stage.repository.commit(BASE, Patch("", frozenset(flaws))))))
    stage.gate()


def test_a_rollback_withdraws_a_job_that_comes_after_what_it_undoes():
    stage = Stage([task("a"), task("b", after=("a",))])
    stage.land("a")
    stage.report(e.RolledBack(BASE))
    assert (stage.label("a"), stage.label("b")) == ("working", "waiting")


def test_parts_wait_again_for_what_their_whole_came_after():
    stage = Stage([task("a"), task("b", "x", "y", kind="group", after=("a",))])
    stage.land("a")
    stage.finish("b", FAILED)
    stage.land("b.1")
    stage.report(e.RolledBack(BASE))
    assert (stage.label("b.1"), stage.label("b.2")) == ("waiting", "waiting")
    stage.land("a")
    assert (stage.label("b.1"), stage.label("b.2")) == ("working", "working")


def test_a_rollback_reopens_a_task_that_was_skipped_for_a_change_now_gone():
    stage = Stage([task("a"), task("b")])
    stage.work("a", "twin")
    stage.work("b", "twin")
    stage.gate()
    assert stage.label("b") == "skipped"
    stage.report(e.RolledBack(BASE))
    assert stage.label("b") == "working"


def test_a_rollback_to_before_an_edit_of_the_gate_has_that_head_gated_anew():
    stage = Stage([task("a"), task("b")])
    stage.land("a")
    stage.report(e.MissionEdited(run_spec(judge=JudgeSpec(STRICT_GATE)), ("judge.gate",)))
    stage.gate()
    stage.report(e.RolledBack(BASE))
    stage.gate()
    assert (BASE, rules_of(JudgeSpec(STRICT_GATE))) in stage.model.passed


def test_a_rebase_redoes_only_what_conflicts_and_keeps_the_order():
    stage = Stage([task("a"), task("b", after=("a",)), task("c")])
    stage.land("a", "shared")
    stage.land("b")
    stage.land("c")
    rebase(stage, "shared")
    assert [stage.label(name) for name in "abc"] == ["working", "waiting", "accepted"]
    stage.land("a", "shared")
    assert stage.repository.tasks_on(stage.state.head) == ["c", "a", "b"]
    assert stage.state.ended.status == "succeeded"


def test_an_answer_to_a_paused_run_queues_nothing_until_it_is_resumed():
    stage = Stage([task("a")])
    job = stage.job("a")
    stage.claim(job)
    stage.report(e.QuestionAsked(job, "key", "Which?", "either"), e.PauseRequested())
    stage.report(e.Answered("a", "this one"))
    assert not stage.state.jobs.queued
    stage.report(e.Resumed())
    assert stage.state.jobs.queued[job].answers == {"key": "this one"}


def test_a_task_named_like_a_job_keeps_its_wait_when_that_job_ends():
    stage = Stage([task("j7"), task("other")])
    stage.finish("j7", Attempted(Change(BASE, "c9")))
    stage.finish("j7", Accept(guarded=("secret",)))
    stage.land("other")
    assert stage.state.jobs.all["j7"].result.passed
    assert list(stage.state.waits) == ["j7"]


def test_trouble_from_a_replaced_holder_voids_the_ticket_that_it_acknowledges():
    stage = Stage([task("a")])
    job = stage.job("a")
    stale = stage.claim(job)
    stage.claim(job)
    stage.report(e.JobReturned(job, stale, "the disk is full"))
    assert job in stage.state.jobs.parked
    stage.report(e.Resumed())
    stage.claim(job)
    stage.report(e.JobReturned(job, stale, "the disk is full"))
    assert job in stage.state.jobs.running
