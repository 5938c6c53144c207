"""What a command can count on in every kind of sandbox."""

import asyncio
import json
import os
import select
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import pytest
from msgspec.structs import replace

import common
from common.base.errors import NightcrewError
from common.sandbox import SandboxBroken

pytestmark = pytest.mark.parametrize("kind", ["bubblewrap", "landlock", "none"])

# A daemon in a session of its own, which keeps the output pipe and the `alive` pipe open.
DAEMON = "mkfifo up; (setsid sh -c 'exec 3>alive; echo >&3; echo >up; exec sleep 600' &); cat up"


class Daemon:
    """Watches the pipe that the daemon holds for as long as it lives."""

    def __init__(self, pipe):
        self.pipe = pipe

    def wait_until_up(self):
        assert select.select([self.pipe], [], [], 30)[0]
        assert os.read(self.pipe, 1) == b"\n"

    def is_dead(self, within=0):
        return bool(select.select([self.pipe], [], [], within)[0]) and not os.read(self.pipe, 1)


@pytest.fixture
def daemon(place):
    os.mkfifo(place.worktree / "alive")
    pipe = os.open(place.worktree / "alive", os.O_RDONLY | os.O_NONBLOCK)
    yield Daemon(pipe)
    os.close(pipe)


async def test_reports_the_code_and_interleaved_output(make, place):
    command = r"echo a; echo b >&2; printf 'c\377'; cat; echo made > file; exit 3"
    outcome = await make().run(command, place, time_limit=30)
    assert (outcome.code, outcome.output, outcome.ok) == (3, "a\nb\nc\ufffd", False)
    assert (place.worktree / "file").read_text() == "made\n"


async def test_signals_act_as_in_any_shell(make, place):
    sandbox = make()
    assert (await sandbox.run("kill -9 $$", place, time_limit=30)).code == 137
    assert (await sandbox.run("kill 0", place, time_limit=30)).code == 143
    assert (await sandbox.run("yes | head -1", place, time_limit=30)).output == "y\n"


async def test_stdout_can_be_kept_exactly(make, place):
    command = r"printf '\377'; head -c 300000 /dev/zero; echo note >&2"
    outcome = await make().run(command, place, time_limit=30, keep_stdout=True)
    assert (outcome.stdout, outcome.output) == (b"\xff" + bytes(300_000), "note\n")


async def test_endless_kept_stdout_is_refused(make, place):
    with pytest.raises(NightcrewError, match="more than 64 MB"):
        await make().run("cat /dev/zero", place, time_limit=60, keep_stdout=True)


async def test_long_output_keeps_its_ends_in_bounded_memory(make, place):
    sandbox = make()
    tracemalloc.start()
    try:
        command = "echo first; head -c 50000000 /dev/zero; echo last"
        outcome = await sandbox.run(command, place, time_limit=60)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert outcome.output.startswith("first\n")
    assert outcome.output.endswith("last\n")
    assert "49,800,011 bytes left out" in outcome.output


async def test_a_command_may_be_megabytes_long(make, place):
    outcome = await make().run(f"printf %s {'x' * 3_000_000} | wc -c", place, time_limit=30)
    assert outcome.output.strip() == "3000000"


async def test_a_command_that_no_shell_can_take_fails_as_a_command(make, place):
    sandbox = make()
    for command in ("echo \0", "echo \ud800", "-x"):
        assert (await sandbox.run(command, place, time_limit=30)).code in (126, 127)


async def test_the_environment_is_scrubbed(make, place, monkeypatch, user_home):
    monkeypatch.setenv("MADE_UP_KEY", "hush")
    monkeypatch.setenv("NAMED", "1")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:hush@hush@127.0.0.1:9")
    monkeypatch.setenv("COREPACK_NPM_REGISTRY", "http://127.0.0.1:9")
    sandbox = make(env=("NAMED",))
    command = 'env; touch "$HOME/a" "$TMPDIR/b"'
    closed = await sandbox.run(command, place, time_limit=30, env={"GIVEN": "2"})
    opened = await sandbox.run("env", place, time_limit=30, network=True)
    assert {"NAMED=1", "GIVEN=2", f"PATH={os.environ['PATH']}"} <= {*closed.output.splitlines()}
    assert "HTTPS_PROXY" not in closed.output
    assert "HTTPS_PROXY=http://127.0.0.1:9\n" in opened.output
    assert "COREPACK_NPM_REGISTRY=http://127.0.0.1:9\n" in opened.output
    assert "hush" not in closed.output + opened.output
    assert (place.home / "a").exists()
    assert (place.temp / "b").exists()


async def test_a_daemon_dies_with_the_shell(make, place, daemon):
    outcome = await make().run(DAEMON, place, time_limit=30)
    assert outcome.ok
    daemon.wait_until_up()
    assert daemon.is_dead()


async def test_the_time_limit_kills_the_tree(make, place, daemon):
    outcome = await make().run(f"{DAEMON}; echo so far; sleep 600", place, time_limit=1)
    assert (outcome.timed_out, outcome.ok) == (True, False)
    assert "so far" in outcome.output
    daemon.wait_until_up()
    assert daemon.is_dead()


async def test_a_limit_that_passes_during_the_start_is_a_timeout(make, place):
    sandbox = make()
    for limit in (0, 0.002, 0.01):
        outcome = await sandbox.run("sleep 600", place, time_limit=limit)
        assert outcome.timed_out
        assert outcome.seconds < 4


async def test_cancellation_kills_the_tree(make, place, daemon):
    running = asyncio.create_task(make().run(f"{DAEMON}; sleep 600", place, time_limit=60))
    await asyncio.to_thread(daemon.wait_until_up)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert daemon.is_dead()


def test_the_tree_dies_when_its_owner_is_killed(make, kind, place, daemon):
    make()
    job = {
        "source": str(Path(common.__file__).parents[1]),
        "kind": kind,
        "place": [str(place.worktree), str(place.scratch)],
        "command": f"{DAEMON}; sleep 600",
    }
    driver = Path(__file__).with_name("driver.py")
    with subprocess.Popen([sys.executable, driver, json.dumps(job)]) as owner:
        try:
            daemon.wait_until_up()
        finally:
            owner.kill()
    assert daemon.is_dead(within=30)


async def test_a_sandbox_that_cannot_start_is_not_a_failed_command(make, place):
    sandbox = make()
    place.worktree.rmdir()
    with pytest.raises(SandboxBroken, match="did not start"):
        await sandbox.run("true", place, time_limit=30)


async def test_slots_run_at_once_and_leave_no_thread_or_descriptor(make, place):
    sandbox = make()
    slots = [replace(place, scratch=place.scratch / str(n)) for n in range(6)]
    before = os.listdir("/dev/fd"), threading.active_count()
    runs = (sandbox.run(f"echo {n}", slot, time_limit=30) for n, slot in enumerate(slots))
    assert [int(outcome.output) for outcome in await asyncio.gather(*runs)] == [*range(6)]
    assert (os.listdir("/dev/fd"), threading.active_count()) == before


async def test_carried_paths_appear_only_while_a_command_runs(make, place, user_home):
    (place.checkout / "web/node_modules").mkdir(parents=True)
    (place.checkout / "web/node_modules/a").write_text("a")
    (place.checkout / ".env").write_text("b")
    (user_home / "elsewhere").mkdir()
    (user_home / "elsewhere/c").write_text("c")
    (place.checkout / "linked").symlink_to("../elsewhere")
    place = replace(place, carry=("web/node_modules/", ".env", "linked", "absent"))
    outcome = await make().run("cat web/node_modules/a .env linked/c", place, time_limit=30)
    assert outcome.output == "abc"
    assert os.listdir(place.worktree) == []


async def test_a_carried_path_must_lie_in_the_repository(make, place):
    with pytest.raises(NightcrewError, match=r"repo\.carry names \.\./other"):
        await make().run("true", replace(place, carry=("../other",)), time_limit=30)


async def test_the_checkout_need_not_exist(make, place):
    sandbox = make()
    for checkout in (None, place.checkout / "gone", Path("/usr/src/no-such-checkout")):
        elsewhere = replace(place, checkout=checkout, carry=(".venv",))
        assert (await sandbox.run("touch file", elsewhere, time_limit=30)).ok


async def test_the_repositorys_scripts_on_path_are_the_worktrees(make, place, monkeypatch):
    for root in (place.checkout, place.worktree):
        (root / "bin").mkdir()
        (root / "bin/tool").write_text(f"#!/bin/sh\necho {root.name}")
        (root / "bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{place.checkout}/bin:{os.environ['PATH']}")
    assert (await make().run("tool", place, time_limit=30)).output == "worktree\n"
