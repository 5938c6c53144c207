"""What a command is seen to use of its host."""

import asyncio
import os
import time

import pytest

from common.sandbox import host, limits, process_stats
from common.sandbox.usage import Gauge

BURN = "import time\nwhile time.process_time() < 0.3: pass"
HOLD = f"import os\na = b'x' * {40 << 20}\nopen('up', 'w')\nos.read(os.open('go', 0), 1)"


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock", "none"])
async def test_reaped_children_and_the_peak_of_memory_count(make, place, monkeypatch):
    looks, look = [], Gauge.look
    monkeypatch.setattr(Gauge, "look", lambda *args: looks.append(look(*args)))
    os.mkfifo(place.worktree / "go")
    command = f'/usr/bin/python3 -c "{BURN}"; /usr/bin/python3 -c "{HOLD}"; touch down; cat go'
    running = asyncio.create_task(make().run(command, place, time_limit=60))
    for mark in ("up", "down"):
        while not running.done() and len(looks) < 2:
            if not (place.worktree / mark).exists():
                looks.clear()
            await asyncio.sleep(0.01)
        assert not running.done(), running.result().output
        (place.worktree / "go").write_text("")
        looks.clear()
    outcome = await running

    assert outcome.cores * outcome.seconds >= 0.25
    assert 40 <= outcome.memory_mb < 80


@pytest.mark.parametrize("kind", ["bubblewrap"])
async def test_nothing_is_read_for_a_command_that_ends_before_the_first_look(
    make, place, monkeypatch
):
    monkeypatch.setattr(limits, "_PAUSE", 60)
    monkeypatch.setattr(host.Load, "now", None)
    outcome = await make().run("true", place, time_limit=20)
    assert (outcome.ok, outcome.cores, outcome.memory_mb, outcome.crowded) == (True, None, 0, False)


@pytest.mark.parametrize(
    ("own", "busy", "quota", "crowded"),
    [
        (5, 950, "max", True),
        (5, 850, "max", False),
        (0.4, 1000, "max", False),
        (5, 500, "50000", True),
        (5, 500, "100000", False),
    ],
)
def test_a_command_is_crowded_if_it_needs_cpu_and_little_is_left(
    tmp_path, monkeypatch, own, busy, quota, crowded
):
    def look(seconds, used, idle):
        # The second CPU is idle, but out of this process's reach.
        host.CPU_TIMES.write_text(
            f"cpu0 {used} 0 0 {idle} 0 0 0 0\ncpu1 0 0 0 {idle * 9} 0 0 0 0\n"
        )
        (tmp_path / "cpu.stat").write_text(f"usage_usec {used * 10_000}\nuser_usec 0\n")
        clock.append(seconds)
        gauge.look([1], 0)

    clock = [0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[-1])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    monkeypatch.setattr(process_stats, "cpu_seconds", lambda _: own)
    monkeypatch.setattr(host, "CGROUP", tmp_path)
    monkeypatch.setattr(host, "CPU_TIMES", tmp_path / "stat")
    (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
    gauge = Gauge()
    look(0.2, 0, 0)
    look(10.2, busy, 1000 - busy)

    assert gauge.usage == (own / 10.2, 0, crowded)
