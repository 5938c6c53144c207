"""Taking landed tasks off the branch."""

from common.domain.mission.run_spec import Source
from common.domain.protocol import events as e
from nightcrew.runs import steering
from tests.simulation.repository import BASE, Patch
from tests.simulation.stage import Stage, task


def on_branch(stage):
    return list(stage.repository.tasks_on(stage.state.branch_head))


def landed():
    stage = Stage([task("a"), task("b"), task("c"), task("d", after=("b",))])
    for name in "abcd":
        stage.land(name)
    return stage


def test_the_branch_stays_until_the_rest_has_passed_and_dependents_are_named():
    stage = landed()
    order = steering.drop(stage.state, ("b",))
    assert "stay off with it: d." in order.words

    stage.report(*order.events)
    assert on_branch(stage) == list("abcd")
    stage.gate()

    assert on_branch(stage) == ["a", "c"]
    assert [stage.label(name) for name in "bd"] == ["cancelled", "blocked"]
    assert stage.state.ended.status == "incomplete"
    assert stage.state.tasks.rows["c"].attempts == 1


def test_a_second_drop_before_the_gate_has_run_counts_too():
    stage = landed()
    for name in "ac":
        stage.report(*steering.drop(stage.state, (name,)).events)
    stage.gate()

    assert on_branch(stage) == ["b", "d"]


def test_it_stays_off_after_a_rebase_and_a_plain_retry_until_retry_names_it():
    stage = landed()
    stage.report(e.Dropped(("b",)))
    stage.gate()

    stage.report(e.BaseMoved(Source(stage.repository.commit(BASE, Patch("", frozenset())))))
    stage.gate()
    stage.report(*steering.retry(stage.state, (), None).events)
    assert (on_branch(stage), stage.label("b")) == (["a", "c"], "cancelled")

    stage.report(*steering.retry(stage.state, ("b",), None).events)
    stage.land("b")

    assert on_branch(stage) == ["a", "c", "b", "d"]
    assert stage.state.ended.status == "succeeded"
