"""A store that has lost the tails of its files."""

import pytest

from common.base.files import remove
from common.bus.streams import JOBS, LOG, STORE, WAKE
from tests.loopback import call
from tests.project import wait_until
from tests.server import tear

pytestmark = pytest.mark.slow


def cut_the_power(project, run):
    run.kill(*run.children(), "run")
    run.process.wait()
    wait_until(lambda: not project.processes(), "every process to end")


def with_a_last_task_that_waits(project, files):
    names = project.numbered(files)
    wait = f"if [ {{paths}} = {names[-1]} ]; then {project.hold()}; fi"
    trace = f"echo {{paths}} >> {project.shared}/trace"
    project.mission(worker={"command": f"{wait}; {trace}; sed -i s/old/new/ {{paths}}"})
    return names


def landed(project, number):
    wait_until(lambda: project.git("branch", "--list", project.branch), "the branch")
    wait_until(lambda: len(project.landed()) == number, "the tasks to land")
    return project.git("rev-parse", project.branch)


@pytest.mark.parametrize(("size", "caches"), [(4096, "kept"), (10**6, "lost")])
def test_a_local_run_is_restored_and_does_nothing_twice(project, size, caches):
    names = with_a_last_task_that_waits(project, 21)
    run = project.start("run")
    tip = landed(project, 20)
    cut_the_power(project, run)
    tear(project.home, size)
    if caches == "lost":
        remove(project.home / "caches")
    project.release()

    done = project.run()

    assert "had lost records" in done.err
    assert project.git("rev-parse", f"{project.branch}~1") == tip
    assert sorted(project.trace()) == names


def test_bundles_that_are_lost_in_mid_rebase_take_nothing_off_the_branch(project):
    project.numbered(4)
    wait = f"if grep -q edited {{paths}}; then {project.hold()}; fi"
    project.mission(worker={"command": f"{wait}; sed -i s/old/new/ {{paths}}"})
    project.run()
    project.commit({"f04.txt": "old, edited\n"})
    project.cli("rebase")
    run = project.start("run")
    project.reached()
    cut_the_power(project, run)
    tear(project.home, 1500, STORE)
    remove(project.home / "caches")
    project.release()

    project.run()

    tips = project.git("reflog", "--format=%H", project.branch).split()
    assert [project.git("show", f"{tip}:f04.txt") for tip in tips[:2]] == ["new, edited", "new"]
    assert len(project.landed()) == 4


@pytest.mark.parametrize("copy", ["kept", "lost"])
def test_the_ceiling_holds_when_records_of_calls_are_lost(project, provider, copy):
    project.numbered(1)

    def script(seen):
        command = project.hold() if len(provider.requests) == 8 else f"echo {seen.step} >> f01.txt"
        return call("bash", command=command)

    model = project.model(provider, "m", script, price=(40, 40), table={"max_output": 100})
    project.mission(worker={"model": model}, budget={"usd": 1})
    run = project.start("run")
    project.reached()
    cut_the_power(project, run)
    if copy == "kept":
        tear(project.home, 8192)
    else:
        tear(project.home, 3000, LOG)
        next(project.home.glob("runs/*/*/bus/*.log-copy")).unlink()
    project.release()

    done = project.run(code=3)

    assert provider.usd - 1e-9 <= done.json["usage"]["usd"] <= 1
    assert "lost" in done.err
    assert any("has lost its latest" in text for text in done.json["warnings"]) == (copy == "lost")


def test_a_fleet_says_what_its_bus_has_lost_and_leaves_the_branch(project, server, hire):
    with_a_last_task_that_waits(project, 6)
    crew = hire(server.url, "planner worker judge")
    submit = ("submit", "--nats", server.url, "--wait", "--json")
    run = project.start(*submit)
    tip = landed(project, 5)

    server.close()
    for stream in (LOG, JOBS, WAKE, STORE):
        tear(server.folder, 4096, stream)
    server.start()

    assert "has lost records" in run.finish(2).err
    project.release()
    done = project.cli(*submit, code=3)
    assert project.git("rev-parse", project.branch) == tip
    assert "of which the bus has lost its records" in done.json["reason"]
    assert any("has lost its latest" in text for text in done.json["warnings"])
    project.git("branch", "--move", project.branch, "kept")
    project.cli(*submit)
    assert len(project.landed()) == 6
    assert all(role.process.poll() is None for role in crew)
