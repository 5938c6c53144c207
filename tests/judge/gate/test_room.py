import asyncio
import os
import subprocess
import sys

import pytest

from common.domain.protocol.jobs import GateCapacity
from common.sandbox import host
from judge.gate.room import copies, take_room


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("NIGHTCREW_HOME", str(tmp_path))


@pytest.mark.parametrize(
    ("cpus", "quota", "cores", "memory_mb", "fit"),
    [
        (8, "max", None, 0, 1),
        (2, "max", 1.0, 10, 2),
        (2, "max", 1.04, 10, 2),
        (2, "max", 1.5, 10, 1),
        (2, "max", 0.5, 10, 4),
        (2, "max", 0.0, 0, 64),
        (2, "max", 0.001, 1, 64),
        (8, "300000", 1.0, 10, 3),
        (2, "300000", 1.0, 10, 2),
        (8, "50000", 1.0, 10, 1),
        (8, "max", 1.0, 100, 3),
        (8, "max", 1.0, 1000, 1),
    ],
)
def test_copies_fit_the_cpus_the_quota_and_three_quarters_of_the_memory(
    tmp_path, monkeypatch, cpus, quota, cores, memory_mb, fit
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cpus)))
    monkeypatch.setattr(host, "CGROUP", tmp_path)
    (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
    (tmp_path / "memory.max").write_text(f"{400 << 20}\n")
    assert copies(cores, memory_mb) == fit


async def test_a_run_has_so_many_rooms_and_closing_one_frees_it():
    with (
        await take_room("run", GateCapacity(2), 0),
        await take_room("run", GateCapacity(2), 0) as second,
    ):
        waiting = asyncio.create_task(take_room("run", GateCapacity(2), None))
        assert await take_room("run", GateCapacity(2), 0.05) is None
        with await take_room("other", GateCapacity(1), 0):
            assert not waiting.done()
        second.close()
        with await waiting:
            assert await take_room("run", GateCapacity(2), 0) is None


async def test_processes_share_the_rooms_and_one_that_dies_frees_its_own():
    code = (
        "import asyncio; from judge.gate.room import GateCapacity, take_room\n"
        "held = asyncio.run(take_room('run', GateCapacity(1), None)); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as other:
        other.stdout.readline()
        assert await take_room("run", GateCapacity(1), 0) is None
        other.kill()
    with await take_room("run", GateCapacity(1), 0) as held:
        assert "/caches/run/" in held.name
