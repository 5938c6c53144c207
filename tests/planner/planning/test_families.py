"""A planner model that writes the codemod, and plans that are built and repaired in parts."""

import json
import os

import pytest

from tests.loopback import call, calls, steps
from tests.loopback.roles import about, entry, plan, renew, scope_of, task_of, verdict

FIND, CHECK = "git grep -il old -- src", "! grep -i old {paths}"


def family(command, **more):
    return {
        "id": "say",
        "title": "Say new",
        "find": FIND,
        "check": CHECK,
        "command": command,
    } | more


def by_hand(seen):
    (path,) = scope_of(seen)
    assert f"## File {path}\n```\nnew\nOLD\n```" in seen.prompt
    return calls(call("edit", path=path, old="OLD", new="NEW"), call("finish", handoff="Did."))


def test_a_model_is_paid_for_the_plan_and_for_what_its_command_leaves(project, provider):
    size, odd = (500, 10) if os.environ.get("NIGHTCREW_TEST_FULL_SIZE") else (20, 2)
    project.commit({f"src/f{n:03}.txt": "old\n" + "OLD\n" * (n < odd) for n in range(size)})
    planner = steps(plan(family("sed -i s/old/new/ {paths}")))
    project.mission(
        planner={"model": project.model(provider, "planner", planner)},
        worker={"model": project.model(provider, "worker", by_hand)},
    )

    done = project.run()

    assert len(done.paths("accepted")) == size
    assert not project.git("grep", "-il", "old", project.branch, check=False)
    assert done.json["usage"]["model_calls"] == len(provider.requests) == 1 + odd


@pytest.mark.slow
def test_a_bad_family_is_handed_back_and_approval_shows_the_command(project, provider):
    good = "sed -i s/old/new/ {paths}"
    answers = [
        family(good, find="git grep -n old"),
        family(good, check="true"),
        family("sed -i s/old/older/ {paths}"),
        family("sed -i s/old/new/ src/*"),
        family(good),
    ]
    last = entry("last", after=["say"], check="! grep -r old src last.txt")
    planner = steps(
        call("add_tasks", tasks=[last, entry("extra")]),
        call("submit_plan", tasks=answers[:1], drop=["extra"]),
        *(call("submit_plan", tasks=[answer], amend=True) for answer in answers[1:4]),
        call("submit_plan", tasks=answers[-1:], amend=True),
    )
    project.commit({"src/a.txt": "old\n", "src/b.txt": "old\n", "last.txt": "old\n"})
    project.mission(
        planner={"model": project.model(provider, "planner", planner)},
        worker={"model": project.model(provider, "worker", renew)},
        approval={"plan": True},
    )

    waiting = project.run(code=3)

    told = [seen.last for seen in provider.requests[2:]]
    assert "no tracked path: last.txt:1:old" in told[0]
    assert "passes already" in told[1]
    assert "failed on 2 of the 2 tasks" in told[2]
    assert "+older" in told[2]
    assert "outside its scope and repo.allow: src/b.txt" in told[3]
    assert f"say runs the planner's command in 2 tasks: {good}" in waiting.err.split("Needs you")[1]
    project.cli("approve", "plan")
    project.run()
    assert project.landed()[-1] == "last"
    assert sorted(project.landed()) == ["last", "say-1", "say-2"]
    assert {task_of(seen) for seen in provider.requests} == {None, "last"}


def test_a_second_plan_builds_on_the_first_and_replaces_what_failed(project, provider):
    def planner(seen):
        if task_of(seen):
            return plan()
        if "Plan iteration 1" in seen.prompt:
            return plan(entry("a"), entry("b", check="false"))
        first = plan(entry("c", "b.txt", after=["a"]), entry("d", "../d"))
        return call("submit_plan", tasks=[entry("d")], amend=True) if seen.step else first

    project.commit({"a.txt": "old\n", "b.txt": "old\n"})
    project.mission(
        done_when="! grep old *.txt",
        planner={"model": project.model(provider, "planner", planner)},
        worker={"model": project.model(provider, "worker", renew), "attempts": 1},
        judge={"gate": "true", "model": project.model(provider, "judge", steps(verdict("accept")))},
    )

    done = project.run()

    assert done.states == {"a": "accepted", "b": "failed", "c": "accepted", "d": "accepted"}
    assert "Needs you" not in done.err
    audit = about(provider.requests, None, "judge")[-1]
    assert "done_when, has passed" in audit.prompt
    assert '"enum": ["accept", "plan_again", "end_run"]' in json.dumps(audit.body)
