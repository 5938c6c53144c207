"""No review is paid for a change that a quick gate, or a probe, would have refused."""

import pytest

from common.domain.mission.mission import JudgeSpec
from common.domain.mission.task import Change
from common.domain.protocol.events import JobFinished, PassAccepted
from common.domain.protocol.jobs import Accept, Attempted
from planner.rules.reviews import QUICK_GATE_SECONDS
from tests.loopback import call, calls, steps
from tests.loopback.roles import about, bash, task_of, verdict
from tests.simulation.gate import GATE
from tests.simulation.repository import Patch
from tests.simulation.stage import Stage, task


def staged(*names):
    return Stage(map(task, names), judge=JudgeSpec(GATE, model="m"))


def attempt(stage, name, *flaws):
    """The job of its judge."""
    start = stage.state.head
    commit = stage.repository.commit(start, Patch(name, frozenset(flaws)))
    stage.finish(name, Attempted(Change(start, commit)))
    return stage.state.jobs.all[stage.job(name)].job


def test_changes_that_pass_only_together_are_reviewed_together_and_land():
    stage = staged("calls", "defines")
    for name in ("calls", "defines"):
        assert attempt(stage, name, name).gate_first
        stage.finish(name, Accept(unreviewed=True))
    stage.gate()
    assert stage.state.head == stage.state.base

    for name in ("calls", "defines"):
        assert stage.state.jobs.all[stage.job(name)].job.passed_gate
        stage.finish(name, Accept(("review",)))
    stage.gate()

    assert stage.state.tasks.counts["accepted"] == 2


def review_all(stage):
    for name in [name for name in stage.state.tasks.rows if stage.label(name) == "judging"]:
        assert stage.state.jobs.all[stage.job(name)].job.passed_gate
        stage.finish(name, Accept(("review",)))
    stage.wait(60)
    stage.gate()


def test_one_search_finds_every_bad_change_of_a_batch_and_lands_nothing():
    names = [f"t{number}" for number in range(32)]
    stage, bad = staged(*names), names[5::9]
    for name in names:
        attempt(stage, name, *["bad"] * (name in bad))
        stage.finish(name, Accept(unreviewed=True))
    stage.gate()
    assert [name for name in names if stage.label(name) != "judging"] == bad
    assert stage.state.head == stage.state.base

    review_all(stage)

    assert stage.state.tasks.counts["accepted"] == len(names) - len(bad)
    assert len(stage.state.merging.durations) < len(names)


def test_in_an_earlier_log_the_first_pass_ends_the_search(monkeypatch):
    monkeypatch.setattr(
        "planner.rules.merge_queue.plan.PassAccepted", lambda job, _: PassAccepted(job)
    )
    names = [f"t{number}" for number in range(8)]
    stage = staged(*names)
    for name in names:
        attempt(stage, name, *["bad"] * (name in ("t3", "t6")))
        stage.finish(name, Accept(unreviewed=True))

    while not any(stage.label(name) == "judging" for name in names):
        if job := stage.claim_gate():
            stage.report(JobFinished(job.id, stage.model.run(job, stage.state.run_spec)))

    assert stage.state.merging.search is None
    assert stage.label("t3") == stage.label("t6") == "merging"


def test_a_change_is_not_blamed_for_needing_one_that_is_still_in_review(monkeypatch):
    def needs_adds(commit, command):
        lacking = commit.having("calls") and not commit.having("adds")
        return {"all/calls": ("calls",)} if lacking else {}

    monkeypatch.setattr("tests.simulation.gate.broken", needs_adds)
    stage = staged("adds", "calls")
    for name in ("adds", "calls"):
        attempt(stage, name, name)
        stage.finish(name, Accept(unreviewed=True))
        for _ in range(2):
            stage.wait(60)
            stage.gate()
    assert (stage.label("adds"), stage.label("calls")) == ("judging", "merging")

    review_all(stage)
    review_all(stage)

    assert stage.state.tasks.counts["accepted"] == 2


def test_a_review_does_not_wait_for_a_slow_gate():
    stage = staged("a")
    stage.state.merging.durations.append(QUICK_GATE_SECONDS + 1)

    assert not attempt(stage, "a").gate_first


@pytest.mark.slow
def test_behind_a_slow_gate_a_probe_saves_the_review_of_a_failure_that_comes_again(
    project, provider
):
    def worker(seen):
        attempt = 1 + ("Attempt 1 was" in seen.prompt) + 2 * ("Attempt 2 was" in seen.prompt)
        text = "new" if attempt > 2 else f"bad {attempt}"
        return calls(call("write", path="a.txt", text=text), call("finish"))

    test = "import unittest\nclass T(unittest.TestCase):\n def test_a(self):\n"
    project.commit(
        {"a.txt": "old", "test_a.py": test + "  assert 'bad' not in open('a.txt').read()"}
    )
    slow = (
        f"if grep -q old a.txt; then mkdir {project.shared}/once && sleep {QUICK_GATE_SECONDS}; fi"
    )
    project.mission(
        worker={"model": project.model(provider, "worker", worker)},
        judge={
            "gate": f"{slow}; python -m unittest",
            "retest": "python -m unittest {tests}",
            "model": project.model(provider, "judge", steps(verdict("accept"))),
        },
    )

    done = project.run()

    assert done.tasks["t1"]["attempts"] == 3
    assert not any("+bad 2" in seen.prompt for seen in about(provider.requests, "t1", "judge"))
    assert "The probe: python -m unittest test_a.T.test_a" in project.cli("show", "t1").out
    assert "+bad 1" in about(provider.requests, "t1", "judge")[0].prompt


def test_only_what_passes_a_quick_gate_is_reviewed(project, provider):
    project.commit(dict.fromkeys(("a.txt", "b.txt", "bad.txt"), "old\n"))
    judge = steps(bash("git diff"), verdict("accept"))
    project.mission(
        worker={"command": "sed -i s/old/new/ {paths}; echo made > {paths}.log"},
        repo={"allow": ["*.log"]},
        judge={
            "gate": "grep old bad.txt",
            "model": project.model(provider, "judge", judge),
        },
    )

    done = project.run(code=1)

    assert done.paths("accepted") == ["a.txt", "b.txt"]
    assert done.tasks["t3"]["cause"] == "gate"
    assert done.tasks["t1"]["verified"] == ["review", "gate"]
    assert {task_of(seen) for seen in provider.requests} == {"t1", "t2", None}
    _, looked = about(provider.requests, "t1")
    assert "-old\n+new" in looked.last
    assert "+made" in looked.last
