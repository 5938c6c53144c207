"""The limits on memory and processes, tried with small, bounded loads."""

import asyncio
import shlex
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest

from common.domain.mission.mission import SandboxSpec
from common.sandbox import host, limits, process_stats

every_kind = pytest.mark.parametrize("kind", ["bubblewrap", "landlock", "none"])
# How a process is measured does not depend on the kind.
one_kind = pytest.mark.parametrize("kind", ["bubblewrap"])

MB = 1 << 20
SEVERAL_LOOKS = 0.5


def python(code, stay=60):
    program = f"import mmap, os, threading, time\n{code}\ntime.sleep({stay})"
    return f"/usr/bin/python3 -c {shlex.quote(program)}"


async def killed_for(key, sandbox, place, command):
    outcome = await sandbox.run(command, place, time_limit=20)
    return outcome.code == 137 and f"sandbox.{key}" in outcome.output.splitlines()[-1]


@pytest.fixture
def shared_memory():
    path = Path("/dev/shm", f"nightcrew-test-{uuid.uuid4().hex}")
    yield path
    path.unlink(missing_ok=True)


@every_kind
async def test_a_command_over_its_memory_is_killed_and_its_daemons_count(make, place):
    daemon = python(f"a = b'x' * {25 * MB}")
    command = f"for n in 1 2 3; do (setsid {daemon} &); done; sleep 60"
    assert await killed_for("memory_mb", make(memory_mb=60), place, command)


@one_kind
@pytest.mark.parametrize(
    "opened", [f"mmap.mmap(-1, {80 * MB})", "open(os.memfd_create('a'), 'wb')"]
)
async def test_shared_memory_in_no_folder_counts(make, place, opened):
    command = python(f"a = {opened}\nfor _ in range(80): a.write(bytes({MB}))")
    assert await killed_for("memory_mb", make(memory_mb=60), place, command)


@every_kind
async def test_files_in_dev_shm_count_as_memory(make, place, shared_memory):
    command = f"head -c {80 * MB} /dev/zero > {shared_memory}; sleep 60"
    assert await killed_for("memory_mb", make(memory_mb=60), place, command)


@every_kind
async def test_files_in_a_named_memory_backed_folder_count_too(make, place):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        command = f"head -c {80 * MB} /dev/zero > {folder}/file; sleep 60"
        assert await killed_for("memory_mb", make(memory_mb=60, write=(folder,)), place, command)


@every_kind
async def test_what_others_put_in_dev_shm_does_not_count(make, place, shared_memory):
    command = f"touch up; until [ -e go ]; do sleep 0.02; done; sleep {SEVERAL_LOOKS}"
    running = asyncio.create_task(make(memory_mb=20).run(command, place, time_limit=20))
    while not ((place.worktree / "up").exists() or running.done()):
        await asyncio.sleep(0.01)
    shared_memory.write_bytes(bytes(30 * MB))
    (place.worktree / "go").touch()
    assert (await running).ok


@one_kind
async def test_reserved_space_is_free_and_forked_pages_count_once(make, place):
    code = f"a = mmap.mmap(-1, {1000 * MB}); b = b'x' * {30 * MB}; os.fork(); os.fork()"
    outcome = await make(memory_mb=60).run(python(code, SEVERAL_LOOKS), place, time_limit=20)
    assert outcome.ok, outcome.output


@pytest.mark.parametrize("listed", [True, False], ids=["children listed", "by parent"])
@every_kind
async def test_a_command_with_too_many_processes_is_killed(make, place, monkeypatch, listed):
    if not listed:
        monkeypatch.setattr(process_stats, "_lists_children", lambda: False)
    command = "for n in $(seq 20); do (setsid sleep 60 &); done; sleep 60"
    assert await killed_for("processes", make(processes=10), place, command)


@one_kind
async def test_threads_count_as_processes(make, place):
    code = "for _ in range(20): threading.Thread(target=time.sleep, args=[60]).start()"
    assert await killed_for("processes", make(processes=10), place, python(code))


@one_kind
async def test_runtimes_that_reserve_gigabytes_run_under_a_small_limit(make, place, lacking):
    shutil.which("node") or lacking("node is not installed")
    command = "node -e 'new WebAssembly.Memory({initial: 1}); setTimeout(_ => 0, 400)'"
    outcome = await make(memory_mb=200).run(command, place, time_limit=20)
    assert outcome.ok, outcome.output


@one_kind
def test_the_description_states_the_limits(make):
    text = make(memory_mb=1234, processes=56).describe()[-1]
    assert "1,234 MB of memory (sandbox.memory_mb) or 56 processes" in text


def test_the_default_memory_limit_follows_a_containers_own(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "CGROUP", tmp_path)
    (tmp_path / "memory.max").write_text(f"{400 << 20}\n")
    assert limits.Limits.of(SandboxSpec()).memory_mb == 300
    (tmp_path / "memory.max").write_text("max\n")
    assert limits.Limits.of(SandboxSpec()).memory_mb > 300
