"""A rolling upgrade in the middle of a run, from the last release that wrote log format 1."""

import os
import signal
import subprocess

import pytest

from tests.deploy.manifests import ROOT
from tests.loopback import steps
from tests.loopback.roles import DONE, about, bash, scope_of
from tests.server import user_server

pytestmark = pytest.mark.slow

OLD = "d914cb7a1f86c5836ebc947b1396876cdc21df74"
ORDERS = ["planner worker judge"]
ORDERS += ["worker judge planner"] * bool(os.environ.get("NIGHTCREW_TEST_FULL_SIZE"))


@pytest.fixture
def old(tmp_path):
    """The variables that make `nightcrew` the old release."""
    archive = subprocess.run(
        ["git", "archive", OLD, "common", "planner", "worker", "judge", "nightcrew"],
        cwd=ROOT,
        capture_output=True,
    )
    if archive.returncode:
        lacking = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        lacking(f"this clone lacks {OLD[:7]}: run `git fetch --unshallow`")
    (source := tmp_path / "old").mkdir()
    subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)
    return {"PYTHONPATH": str(source)}


@pytest.mark.parametrize("order", ORDERS)
def test_a_run_goes_on_through_a_rolling_upgrade_and_no_call_is_made_twice(
    project, provider, hire, old, order
):
    def worker(seen):
        (path,) = scope_of(seen)
        wait = project.hold(path) if held else "true"
        return steps(bash(f"{wait}; echo new > {path}"), DONE)(seen)

    names, held = project.numbered(3), []
    project.mission(worker={"model": project.model(provider, "coder", worker)})

    with user_server(project.folder / "server", "-js", "-sd", ".") as url:
        roles, submit = order.split(), ("submit", "--nats", url, "--json")
        crew = dict(zip(roles, hire(url, order, "--slots", "4", env=old), strict=True))
        pilot = project.cli(*submit, "--wait", "--pilot", 1, code=None, env=old)
        landed = project.git("rev-parse", project.branch)
        held += sorted(set(names) - set(pilot.paths("accepted")))
        project.cli(*submit, env=old)
        for name in held:
            project.reached(name)

        for role in roles:
            # As a Deployment does it: the new process is ready before the old one is stopped.
            (new,) = hire(url, role, "--slots", "4")
            crew[role].process.send_signal(signal.SIGTERM)
            crew[role].finish(0)
            if role == roles[0] == "planner":
                # The old worker finishes a task for the new planner, and later hands one back.
                new.wait_for("schedules")
                project.release(held[0])
                crew["worker"].wait_for("work job ended: attempted", times=2)
            elif role == roles[0]:
                project.release(held[0])
                crew["planner"].wait_for("Upgrade nightcrew. The run has not been touched.")
        project.release(held[1])
        done = project.cli(*submit, "--wait")
        assert "Upgrade nightcrew" in project.cli("status", "--nats", url, code=2, env=old).err

    assert done.paths("accepted") == names
    assert [project.on_branch(name) for name in names] == ["new"] * 3
    assert project.git("rev-parse", f"{project.branch}~2") == landed
    assert [len(about(provider.requests, task)) for task in done.tasks] == [2] * 3
