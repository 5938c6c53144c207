"""Two servers, and `kill -9` for the one that has just claimed a window."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from tests.loopback.forge import Forge
from tests.loopback.inbox import Hooks
from tests.nightcrew.server.schedule.serving import serve, windows
from tests.project import wait_until
from tests.server import user_server

pytestmark = pytest.mark.slow


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("fleet", [False, True], ids=["one machine", "one bus"])
def test_a_window_gives_one_run_one_notification_and_one_pull_request(project, stack, fleet):
    project.numbered(2)
    forge, hooks = stack.enter_context(Forge(project)), stack.enter_context(Hooks())
    origin, forge.sees_duplicates = forge.repository, False
    project.env["HOOK"], bus = hooks.url("/told"), []

    def host(name):
        return {"NIGHTCREW_HOME": str(project.folder / name)} if fleet else {}

    def write_mission(once):
        work = f"echo {{paths}} >> {project.shared}/trace; sed -i s/old/new/ {{paths}}"
        wait = f"case {{paths}} in f02.txt) {project.hold()};; esac"
        project.mission(
            repo={"url": str(origin)},
            pull_request=forge.table(),
            worker={"command": f"{wait}; {work}"},
            notify=[{"kind": "webhook", "url_env": "HOOK"}],
            schedule={"once": once},
        )

    if fleet:
        bus = ["--nats", stack.enter_context(user_server(project.folder / "s", "-js", "-sd", "."))]
        for role in ("planner", "worker", "judge"):
            project.start(role, *bus, cwd=project.folder, env=host(role))
    else:
        project.release()
    write_mission("2999-01-01")
    servers = [serve(project, "nightcrew.toml", *bus, env=host(name)) for name in "ab"]
    end = datetime.now(UTC) + timedelta(seconds=1)
    write_mission(end.isoformat())

    claimant = wait_until(lambda: next((s for s in servers if "runs here" in s.err), None))
    claimant.kill("run")
    (survivor,) = (server for server in servers if server is not claimant)
    run = f"job-{end:%Y%m%dT%H%M%SZ}"
    if fleet:
        # And once more with half of the work pushed, for a host that has seen none of it.
        wait_until(lambda: project.git("ls-remote", origin, f"nightcrew/{run}"), "a push")
        survivor.kill("run")
        project.release()
        survivor = serve(project, "nightcrew.toml", *bus, env=host("c"))
    survivor.wait_for(": succeeded")

    assert [(w["run"], w["outcome"]) for w in windows(project, *bus)] == [(run, "succeeded")]
    assert sorted(project.trace()) == ["f01.txt", "f02.txt"]
    assert [sent.body["title"] for sent in hooks.posts] == [f"{run} succeeded"]
    head = project.cli("status", run, "--json", *bus).json["head"]
    pushed = project.git("ls-remote", origin, "nightcrew/*")
    assert pushed.split() == [head, f"refs/heads/nightcrew/{run}"]
    assert [(p.branch, p.base, p.head) for p in forge.pulls] == [(f"nightcrew/{run}", "main", head)]
