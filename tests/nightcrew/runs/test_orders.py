"""An order that reaches the log late settles nothing that came after it was given."""

import pytest

from common.base.errors import NightcrewError
from common.domain.mission.mission import ApprovalSpec
from common.domain.mission.task import Change
from common.domain.protocol import events as e
from common.domain.protocol.jobs import Accept, Attempted
from nightcrew.runs import steering
from tests.simulation.repository import BASE
from tests.simulation.stage import Stage, task


def ruling(stage, subject, deny=False):
    return steering.approve(stage.state, (subject,), everything=False, deny=deny, reason="").events


def test_an_approval_of_a_change_does_not_pass_the_next_attempts():
    stage = Stage([task("a")])

    def hold(commit):
        stage.finish("a", Attempted(Change(BASE, commit)))
        stage.finish("a", Accept(guarded=("secret",)))

    hold("seen")
    late = ruling(stage, "a")
    stage.report(*ruling(stage, "a", deny=True))
    stage.report(e.RetryRequested(("a",)), e.Resumed())
    hold("unseen")

    stage.report(*late)
    assert stage.label("a") == "held"
    stage.report(*ruling(stage, "a"))
    assert stage.label("a") == "merging"


def test_an_approval_of_a_plan_does_not_pass_the_next_one():
    stage = Stage([task("a")], approval=ApprovalSpec(plan=True))
    late = ruling(stage, "plan")
    stage.report(*ruling(stage, "plan", deny=True))
    stage.wait(1)
    stage.report(e.RetryRequested(("a",)), e.Resumed())

    stage.report(*late)
    assert (list(stage.state.waits), stage.label("a")) == (["plan"], "waiting")
    stage.report(*ruling(stage, "plan"))
    assert stage.label("a") == "working"


def test_an_answer_is_not_taken_for_the_next_question():
    stage = Stage([task("a")])
    job = stage.job("a")

    def ask(key):
        stage.claim(job)
        stage.report(e.QuestionAsked(job, key, "Which?", "either"))

    ask("first")
    for blank in ("", " \n", "\u200b\u00a0"):
        with pytest.raises(NightcrewError, match="is blank"):
            steering.answer(stage.state, "a", blank)
    late = steering.answer(stage.state, "a", "late").events
    stage.report(*steering.answer(stage.state, "a", "this one").events)
    ask("second")

    stage.report(*late)
    assert stage.state.jobs.all[job].answers == {"first": "this one"}
    assert stage.state.waits["a"].key == "second"
