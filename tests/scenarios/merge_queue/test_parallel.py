"""What runs beside a run of the gate: other runs, and work that is free."""

from pathlib import Path

import pytest

from tests.loopback.roles import renew
from tests.project import wait_until
from tests.scenarios.merge_queue.batch import queue_all


def until(path):
    return f"until [ -e {path} ]; do sleep 0.02; done"


def test_runs_go_side_by_side_and_one_that_has_become_pointless_is_ended(project):
    project.numbered(4)
    shared = project.shared
    # The bad change is the first of the batch. A run on a part with it would never end, and
    # becomes pointless once the runs beside it, on the other changes, have passed.
    gate = f"""
        changes=$(grep -l new *.txt | wc -l)
        test $changes = 0 && exit
        test -e {shared}/bad || git log --format= --name-only -$changes | tail -n 1 > {shared}/bad
        grep -q old $(cat {shared}/bad) && {{ {project.hold("others")}; exit 0; }}
        test -e {shared}/others && {{ {project.hold("last")}; exit 1; }}
        test $changes = 4 || sleep 1000
        false
    """
    queue_all(project, judge={"gate": gate, "parallel": 4})

    def endless():
        return [pid for pid in project.processes() if arguments(pid) == [b"sleep", b"1000"]]

    run = project.start("run", "--json")
    project.reached("others")
    wait_until(endless, "a run with the bad change")
    project.release("others")
    project.reached("last")
    wait_until(lambda: not endless(), "the pointless run to be ended")
    project.release("last")
    done = run.finish(1)

    assert done.paths("failed") == project.trace("bad")
    assert len(project.landed()) == 3
    assert "no longer needed at the gate" in project.cli("logs").out


def arguments(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[:-1]
    except OSError:
        return None


def test_free_work_is_done_beside_the_bases_gate_and_lands_only_after_it(project):
    names = project.numbered(2)
    gate = f"grep -q new *.txt || {until(project.shared / 'go')}"
    project.mission(judge={"gate": gate, "parallel": 2}, sandbox={"read": [str(project.shared)]})

    run = project.start("run", "--json")
    wait_until(lambda: run.err.count("planned 2 tasks"), "the plan")
    wait_until(lambda: set(project.status().states.values()) == {"merging"}, "the work")
    assert project.git("log", f"main..{project.branch}", check=False) == ""
    project.release()

    assert run.finish(0).paths("accepted") == names


@pytest.mark.parametrize("reach", ["write", "network", "model"])
def test_work_that_can_spend_or_leave_a_trace_waits_for_the_base(project, provider, reach):
    project.numbered(1)
    sandbox, keys = {"read": [str(project.shared)]}, {}
    if reach == "model":
        keys["worker"] = {"model": project.model(provider, "m", renew)}
    else:
        sandbox = {"write": [str(project.shared)]} if reach == "write" else sandbox | {reach: True}
    project.mission(
        judge={"gate": f"{until(project.shared / 'go')}; false"}, sandbox=sandbox, **keys
    )

    run = project.start("run", "--json")
    run.wait_for("planned 1 task")
    project.release()
    done = run.finish(2)

    assert [task["attempts"] for task in done.json["tasks"]] == [0]
    assert not provider.requests
