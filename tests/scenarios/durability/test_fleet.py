"""A fleet on a slow link, on a store that comes back empty, and after many runs."""

from contextlib import closing
from random import Random

import pytest

from common.base.files import remove
from tests.project import wait_until
from tests.relay import Relay

pytestmark = pytest.mark.slow


def test_a_slow_download_is_shown_and_goes_on_after_a_break(project, server, hire):
    project.commit({"large.bin": Random(0).randbytes(3_000_000), "a.txt": "old\n"})
    project.mission()
    with closing(Relay(server.url, bytes_per_second=500_000)) as link:
        hire(server.url, "planner judge")
        (worker,) = hire(link.url, "worker")
        run = project.start("submit", "--nats", server.url, "--wait")
        run.wait_for("is downloading")
        link.reset()

        run.finish(0)

        assert "of 3.0 MB" in run.err
        assert 3_000_000 < link.received < 3_500_000
        worker.process.kill()


def test_a_fleet_is_sent_only_what_it_lacks_and_frees_what_ended_runs_held(project, server, hire):
    project.commit({"large.bin": Random(0).randbytes(2_000_000), "a.txt": "old\n"})
    with closing(Relay(server.url)) as up, closing(Relay(server.url)) as down:
        crew = [*hire(server.url, "planner judge"), *hire(down.url, "worker")]
        for name in ("first", "second", "third"):
            if name != "second":
                project.commit({"note": name})
            project.mission(name=name, judge={"gate": "git log >/dev/null && test -s large.bin"})
            home = {"NIGHTCREW_HOME": str(project.folder / f"laptop-{name}")}
            project.cli("submit", "--nats", up.url, "--wait", env=home)
            assert project.on_branch("a.txt") == "new"

        assert 2_000_000 < up.sent < 2_200_000
        assert 2_000_000 < down.received < 2_200_000
        wait_until(lambda: not list(project.folder.glob("host-*/worktrees/*/*")), timeout=20)
        wait_until(lambda: len(project.processes()) == len(crew), timeout=20)

    project.cli("clean", "--nats", server.url, "--older-than", "0")
    project.mission(name="fourth")
    hire(server.url, "worker")
    with closing(Relay(server.url)) as up:
        project.cli("submit", "--nats", up.url, "--wait")
        assert up.sent > 2_000_000, "the packs of expired runs were removed"


def test_the_roles_serve_the_next_run_after_the_store_comes_back_empty(project, server, hire):
    project.numbered(2)
    project.mission(worker={"command": f"{project.hold()}; sed -i s/old/wrong/ {{paths}}"})
    crew = hire(server.url, "planner worker judge")
    submit = ("submit", "--nats", server.url, "--wait")
    run = project.start(*submit)
    project.reached()

    server.close()
    remove(server.folder / "jetstream")
    server.start()

    assert "has lost records" in run.finish(2).err
    project.mission()
    project.cli(*submit)
    assert project.on_branch("f01.txt") == "new"
    assert all(role.process.poll() is None and "Traceback" not in role.err for role in crew)
