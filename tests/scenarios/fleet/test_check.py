"""`check --nats`, against roles under Landlock that have the keys which the submitter lacks."""

import asyncio
import re
import tempfile

import pytest

from common.base.errors import NightcrewError
from common.bus import streams, trial
from common.bus.connection import connect
from tests.loopback import call, steps
from tests.project import wait_until

pytestmark = pytest.mark.slow

SECRET = "the-index-password-7"
OWN_SERVER = (
    "/usr/bin/python3 -c 'import socket, sys; "
    'sys.excepthook = lambda *error: print("socket():", error[1]); '
    'socket.create_server(("127.0.0.1", 0))\''
)


async def stored(url):
    async with connect(url) as bus:
        return sum([(await bus.standing(name)).messages for name in streams.NAMES])


def test_the_fleet_tries_the_mission_itself_and_names_each_remedy(project, provider, url, hire):
    project.commit({"a.txt": "old\n", "deps": "one\n"})
    provider.add("reviewer", steps(call("ready", word="yes")))
    allowed = '[sandbox]\nloopback = true\nsetup_env = ["INDEX_LOGIN"]\n'
    (models := project.folder / "models.toml").write_text(
        allowed + provider.toml("strict", "reviewer", "chat")
    )
    setup = 'test -n "$INDEX_LOGIN" || { echo 401 Unauthorized; exit 1; }; cp deps installed'
    repo = {"setup": setup, "setup_env": ["INDEX_LOGIN"]}

    def check(*options, code=2, repo=repo, **box):
        gate = f'grep -q one installed && test -z "$INDEX_LOGIN" && {OWN_SERVER}'
        judge = {"gate": gate, "model": "strict"}
        project.mission(repo=repo, judge=judge, sandbox={"kind": "landlock", **box})
        return project.cli("check", "--nats", url, *options, code=code)

    hire(url, "planner", "--models", models)
    assert "has no worker and no judge" in check().err
    keys = {"INDEX_LOGIN": SECRET, "TEST_KEY": provider.key}
    hire(url, "worker judge", "--models", models, env=keys)

    no_login = check(repo={"setup": setup}).err
    assert "Set-up fails on the base" in no_login
    assert "Name its variable in repo.setup_env" in no_login
    assert "write `loopback = true`. The operator's file must allow" in check("--call-models").err
    assert not provider.requests
    out = check("--call-models", code=0, loopback=True).out

    assert re.findall(r"^On (\w+)-", out, re.MULTILINE) == ["judge", "planner", "worker", "judge"]
    for words in (
        "Each host runs it once",
        "reads (deps)",
        "Gate: passes",
        "+new",
        "called the tool",
    ):
        assert words in out
    (seen,) = provider.requests
    assert seen.max_output <= int(re.search(r"at most ([\d,]+) tok", out)[1].replace(",", ""))
    assert asyncio.run(stored(url)) == 0
    assert not list(project.folder.glob("host-*/worktrees/*/*"))

    project.mission(planner={"find": "absent-tool old"}, sandbox=None)
    assert "The fleet has no absent-tool" in project.cli("check", "--nats", url, code=2).err

    project.mission(judge={"gate": "touch begun; sleep 600"}, sandbox=None)
    checking = project.start("check", "--nats", url)
    wait_until(lambda: list(project.folder.glob("host-*/worktrees/*/*/*/tree/begun")), "the gate")
    checking.process.kill()
    wait_until(lambda: not list(project.folder.glob("host-*/worktrees/*/*")), "the judge to stop")


async def test_a_role_that_is_too_old_or_falls_silent_ends_the_wait(url, monkeypatch):
    begun, lines = asyncio.Event(), []

    async def work(client):
        with tempfile.TemporaryFile() as copy:
            await client.read(0, copy)
            client.write(b"x" * copy.tell())
        await asyncio.Event().wait()

    def heard(line):
        lines.append(line)
        monkeypatch.setattr(trial, "SILENT_SECONDS", 0.1)
        begun.set()

    async with connect(url) as bus:
        with pytest.raises(NightcrewError, match="judge takes no checks"):
            await trial.request(bus, "judge", (), heard)
        role = asyncio.create_task(trial.offer(bus, "judge", work))
        await asyncio.sleep(0)
        with tempfile.TemporaryFile(buffering=0) as large:
            large.write(bytes(size := 2 * bus.client.max_payload))
            asking = asyncio.create_task(trial.request(bus, "judge", [large], heard))
            await begun.wait()
            role.cancel()
            with pytest.raises(NightcrewError, match="has been silent"):
                await asking
        await asyncio.wait([role])
    assert lines == [b"x" * size]
