"""Plans from a model: their repair, sub-planners, narrowing and iterations."""

import threading

import pytest

from tests.loopback import say, steps
from tests.loopback.roles import (
    about,
    bash,
    by_task,
    entry,
    plan,
    renew,
    scope_of,
    task_of,
    verdict,
)


def by_iteration(*plans):
    return lambda seen: plans[int(seen.prompt.partition("Plan iteration ")[2].split(".")[0]) - 1]


@pytest.mark.slow
def test_three_models_on_three_wires_plan_work_and_judge(project, provider):
    look = bash("env; cat /proc/*/environ")
    planner = steps(
        look,
        plan(entry("a", "src/a", after=["b"]), entry("b", "src/b", after=["a"])),
        plan(entry("a", "src/a", after=["ghost"])),
        plan(entry("a", "src/a"), entry("b", "guide.md")),
        plan(entry("a", "src/a", check="grep new {paths}"), entry("b", "src/b", after=["a"])),
    )

    def worker(seen):
        return steps(look, bash(f"echo new > {scope_of(seen)[0]}"), say("Trust me."))(seen)

    judge = steps(look, verdict("accept"))
    documents = {"AGENTS.md": "Use tabs.", "guide.md": "Port it so.", "example.py": "ported = 1"}
    project.commit(documents | {"src/a": "old\n", "src/b": "old\n"})
    project.mission(
        non_goals=["Leave the docs alone."],
        guides=["guide.md"],
        examples=["example.py"],
        repo={"allow": ["src/**"]},
        planner={"model": project.model(provider, "planner", planner, "anthropic", price=(5, 25))},
        worker={"model": project.model(provider, "worker", worker, "chat", price=(0.2, 0.8))},
        judge={"gate": "true", "model": project.model(provider, "judge", judge, "responses")},
    )

    done = project.run()

    assert project.landed() == ["a", "b"]
    _, cycle, unknown, outside = about(provider.requests, None, "planner")[-1].results
    assert "cycle" in cycle
    assert "ghost" in unknown
    assert "guide.md" in outside
    for seen in provider.requests:
        assert all(text in seen.system for text in (*documents.values(), "Leave the docs alone."))
        assert not seen.step or "PATH=" in seen.results[0]
        assert provider.key not in seen.text
        assert seen.model != "judge" or "Trust me." not in seen.text
    counted = {row["role"]: row for row in done.json["usage"]["by_role"]}
    for role in ("planner", "worker", "judge"):
        billed = [seen for seen in provider.requests if seen.model == role]
        assert counted[role] == {
            "role": role,
            "model": role,
            "model_calls": len(billed),
            "input_tokens": sum(seen.usage.all_input for seen in billed),
            "cached_tokens": sum(seen.usage.cache_read for seen in billed),
            "output_tokens": sum(seen.usage.output for seen in billed),
            "usd": pytest.approx(sum(seen.usd for seen in billed), abs=1e-8),
        }
    assert not provider.refusals


def test_a_planner_that_cannot_repair_its_plan_ends_the_run_with_the_reason(project, provider):
    project.commit({"a.txt": "old\n", "CLAUDE.md": "Use spaces."})
    planner = steps(plan(entry("a", after=["ghost"])))
    project.mission(planner={"model": project.model(provider, "planner", planner)})

    done = project.run(code=1)

    assert "no usable plan" in done.json["reason"]
    assert "ghost" in done.json["reason"]
    assert "Use spaces." in provider.requests[0].system
    assert not provider.refusals


def test_a_failing_feature_is_narrowed_and_must_still_pass_its_own_check(project, provider):
    planner = by_task(
        {
            None: steps(plan(entry("both", "a.txt", "b.txt", check="! grep old a.txt b.txt"))),
            "both": steps(plan(entry("c")), plan(entry("a"), entry("b"))),
        }
    )

    def worker(seen):
        return renew(seen) if len(scope_of(seen)) == 1 else say("Too much at once.")

    project.commit({f"{name}.txt": "old\n" for name in "abc"})
    project.mission(
        planner={"model": project.model(provider, "planner", planner)},
        worker={"model": project.model(provider, "worker", worker), "attempts": 1},
        repo={"protect": ["c.txt"]},
    )

    done = project.run()

    assert done.states == {
        "both": "split",
        "both.a": "accepted",
        "both.b": "accepted",
        "both.whole": "skipped",
    }
    assert done.tasks["both.whole"]["verified"] == ["check"]
    asked, told = about(provider.requests, "both", "planner")
    assert "b.txt:old" in asked.prompt
    assert "c.txt" in told.last
    assert not provider.refusals


def test_sub_planners_work_at_once_to_a_bounded_depth_and_hear_their_workers(project, provider):
    together = threading.Barrier(2, timeout=60)

    def area(name, path):
        return entry(name, path, delegate=True)

    def beside_the_other(answer):
        def script(seen):
            together.wait()
            return answer

        return script

    planner = by_task(
        {
            None: by_iteration(
                plan(area("api", "api"), area("ui", "ui")), plan(area("api", "api"))
            ),
            "api": beside_the_other(plan(entry("a", "api/a"))),
            "ui": beside_the_other(plan(area("deep", "ui/deep"))),
            "ui.deep": steps(plan(area("deeper", "ui/deep")), plan(entry("u", "ui/deep/u"))),
            "api-2": steps(plan(entry("b", "api/b"))),
        }
    )

    def worker(seen):
        return say(f"Doubt: the rest of {task_of(seen)}.") if seen.step else renew(seen)

    project.commit(dict.fromkeys(("api/a", "api/b", "ui/deep/u"), "old\n"))
    project.mission(
        done_when="! git grep old",
        planner={"model": project.model(provider, "planner", planner), "depth": 2},
        worker={"model": project.model(provider, "worker", worker)},
    )

    done = project.run()

    assert done.paths("accepted") == ["api/a", "api/b", "ui/deep/u"]
    assert done.json["iterations"] == 2
    assert "cannot delegate any further" in about(provider.requests, "ui.deep")[1].last
    assert "api/b:old" in about(provider.requests, None)[1].prompt
    (owner,) = about(provider.requests, "api-2")
    assert "the rest of api.a." in owner.prompt
    assert "the rest of ui.deep.u." not in owner.prompt
    assert not provider.refusals


@pytest.mark.parametrize(
    ("second", "finding", "reason", "iterations"),
    [
        ("b", verdict("end_run", "It went async."), "drifting: It went async.", 2),
        ("a", verdict("plan_again", "More is needed."), "iteration 3 gained nothing", 3),
    ],
    ids=["drifts", "gains nothing"],
)
def test_the_audit_ends_a_run_that(project, provider, second, finding, reason, iterations):
    def judge(seen):
        if task_of(seen):
            return verdict("accept")
        return finding if "iteration 2" in seen.prompt else verdict("retry", "Half is missing.")

    project.commit({"a.txt": "old\n", "b.txt": "old\n"})
    planner = by_iteration(plan(entry("a")), plan(entry(second)), plan(entry(second)))
    project.mission(
        planner={"model": project.model(provider, "planner", planner)},
        judge={"gate": "true", "model": project.model(provider, "judge", judge)},
    )

    done = project.run(code=1)

    assert reason in done.json["reason"]
    assert done.json["iterations"] == iterations
    assert "Half is missing." in about(provider.requests, None, "planner")[1].prompt
    assert not provider.refusals


@pytest.mark.slow
def test_a_plan_is_made_again_after_a_vacuous_check_and_after_a_persons_reason(project, provider):
    project.commit({"a.txt": "old\n", "b.txt": "old\n"})

    def planner(seen):
        if "leave a alone" in seen.prompt:
            return plan(entry("b", check="grep -q new b.txt"))
        return plan(entry("a", check="grep -q new a.txt" if seen.step else "true"))

    project.mission(
        planner={"model": project.model(provider, "p", planner)}, approval={"plan": True}
    )
    project.run(code=3)
    assert "The check of a passes already" in provider.requests[1].last

    project.cli("approve", "--deny", "--reason", "leave a alone")
    assert project.run(code=3).states == {"a": "cancelled", "b": "waiting"}
    project.cli("approve")

    assert project.run().paths("accepted") == ["b.txt"]


def test_an_empty_plan_is_no_success_unless_the_judge_agrees(project, provider):
    project.numbered(1)
    project.mission(
        planner={"model": project.model(provider, "p", steps(plan()))},
        judge={
            "gate": "true",
            "model": project.model(provider, "j", steps(verdict("retry", "It still says old."))),
        },
    )

    assert "It still says old." in project.run(code=1).json["reason"]
