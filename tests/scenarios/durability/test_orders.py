"""No order loses or repeats paid work, and what it says is what happens."""

import pytest

from tests.loopback import call, say
from tests.project import wait_until

pytestmark = pytest.mark.slow


def traced(project):
    return {"command": f"echo {{paths}} >> {project.shared}/trace; sed -i s/old/new/ {{paths}}"}


@pytest.mark.parametrize("gated", ["the new base", "the changes on it"])
def test_a_cancelled_rebase_keeps_what_had_landed_and_pays_nothing_twice(project, gated):
    names = project.numbered(8)
    when = "test -e moved" + " && grep -q new f01.txt" * (gated != "the new base")
    project.mission(worker=traced(project), judge={"gate": f"if {when}; then {project.hold()}; fi"})
    first = project.run().json
    moved = project.commit({"moved": ""})
    project.cli("rebase")
    run = project.start("run", "--json")
    project.reached()

    project.cli("cancel")

    done = run.finish(1)
    assert project.git("rev-parse", project.branch) == first["head"]
    kept = ("base", "head", "tasks")
    assert [done.json[key] for key in kept] == [first[key] for key in kept]
    project.release()
    assert "The rebase goes on." in project.cli("retry").err
    done = project.run()
    assert (done.json["base"], len(project.landed())) == (moved, 8)
    assert sorted(project.trace()) == names
    ref = f"refs/nightcrew/job/replaced/{first['head'][:12]}"
    assert ref in done.err
    assert project.git("rev-parse", ref) == first["head"]


def test_a_cancelled_agent_goes_on_from_its_last_step_and_a_finished_one_is_not_asked(
    project, provider
):
    project.numbered(2)

    def script(seen):
        slow = "f02.txt" in seen.prompt.partition("## Scope")[2]
        edit = f"sed -i s/old/new/ f0{1 + slow}.txt"
        if seen.step == 1 and slow:
            return call("bash", command=project.hold("step"))
        return say("Done.") if seen.step else call("bash", command=edit)

    project.mission(
        worker={"model": project.model(provider, "m", script)},
        planner={
            "glob": "*.txt",
            "check": f"grep -q new {{paths}} || exit; {project.hold('check')}",
        },
    )
    run = project.start("run", "--json")
    project.reached("step")
    project.reached("check")
    project.cli("cancel")
    assert set(run.finish(1).states.values()) == {"cancelled"}
    project.release("step")
    project.release("check")

    project.cli("retry")
    done = project.run()

    assert set(done.states.values()) == {"accepted"}
    assert len(provider.requests) == 2 + 3


def test_a_retry_right_after_a_cancel_is_carried_out_and_the_clock_runs_while_a_gate_hangs(project):
    project.numbered(2)
    gate = f"if grep -q new *.txt; then trap '' TERM; {project.hold()}; fi"
    project.mission(worker=traced(project), judge={"gate": gate})
    run = project.start("run", "--json")
    project.reached()
    first = project.status().json["seconds"]
    waiting = wait_until(lambda: (now := project.status().json)["waiting_for"] and now)
    assert waiting["seconds"] > first + 1
    assert "Waiting for the gate in j" in waiting["waiting_for"]

    # Frozen, `run` is sure to find both orders in the log when it next looks.
    with run.frozen():
        project.cli("cancel")
        project.cli("retry")
    project.release()

    assert run.finish(0).json["status"] == "succeeded"
    assert sorted(project.trace()) == ["f01.txt", "f02.txt"]


def test_submit_waits_for_a_run_that_is_reopened_and_keeps_a_head_that_it_never_saw(
    project, server, hire
):
    project.numbered(1)
    project.mission(worker={"command": f"{project.hold()}; sed -i s/old/new/ {{paths}}"})
    hire(server.url, "planner worker judge")
    bus = ("--nats", server.url)
    run = project.start("submit", *bus, "--wait", "--json")
    project.reached()

    with run.frozen():
        project.cli("cancel", *bus)
        project.cli("retry", *bus)
        project.release()
        project.wait_for_status(lambda status: status["status"] == "succeeded", *bus)
        replaced = project.cli("status", *bus, "--json").json
        (project.shared / "go").unlink()
        project.cli("rollback", replaced["base"], *bus)
    run.wait_for("cancel")
    project.release()

    assert run.finish(0).json["status"] == "succeeded"
    assert project.on_branch("f01.txt") == "new"
    assert project.git("for-each-ref", "--contains", replaced["head"], "refs/nightcrew")


def test_a_rebase_can_be_called_off_and_a_rollback_keeps_the_head_that_it_replaces(project):
    project.numbered(1)
    project.mission()
    first = project.run().json
    project.commit({"moved": ""})
    project.cli("rebase")
    project.git("reset", "--quiet", "--hard", first["base"])

    assert f"stays on {first['base'][:10]}" in project.cli("rebase").err
    assert project.run().json["head"] == first["head"]
    project.cli("rollback", first["base"])
    assert project.git("for-each-ref", "--contains", first["head"])
