"""Old runs give up their bulk, and nothing that a person could still want."""

import asyncio
import os
import time
from random import Random

import pytest

from common.bus.connection import connect
from nightcrew.runs.housekeeping import clean_up_regularly
from tests.loopback.roles import entry
from tests.project import wait_until
from tests.server import user_server

pytestmark = pytest.mark.slow


def finished(project):
    project.commit(
        {"large.bin": Random(0).randbytes(3_000_000), "a.txt": "old\n", "b.txt": "old\n"}
    )
    project.mission(planner=project.task_file(entry("a"), entry("b", check="echo whisper; false")))
    return project.run(code=1)


def test_transcripts_and_bundles_expire_and_the_summary_and_the_branch_stay(project):
    summary = finished(project).json
    assert "No finished run is old enough" in project.cli("clean").out
    before = project.cli("clean", "--older-than", "0", "--dry-run", "--json").json
    assert (before["expired"], before["freed"] < 100_000) == (["job"], True)
    assert "+new" in project.cli("show", "a").out

    after = project.cli("clean", "--older-than", "0", "--json").json

    assert sum(before["bytes"].values()) > 6_000_000 > 500_000 > sum(after["bytes"].values())
    assert project.status().json == summary == project.run(code=1).json
    assert project.on_branch("a.txt") == "new"
    assert "transcripts and diffs have expired" in project.cli("show", "a").out
    assert "no longer has the diffs" in project.cli("report").out
    assert "cannot be worked on any more" in project.cli("retry", code=2).err
    assert 'Write it like "30d"' in project.cli("clean", "--older-than", "soon", code=2).err


def test_another_run_lets_it_expire_but_never_a_result_that_was_not_delivered(project):
    project.numbered(1)
    project.mission(worker={"command": f"{project.hold()}; sed -i s/old/new/ {{paths}}"})
    started = project.start("run")
    project.reached()
    project.git("branch", "--force", project.branch, project.commit({"mine": ""}))
    project.git("reset", "--hard", "HEAD^")
    project.release()
    started.finish(3)

    project.mission(name="other")
    project.run(env={"NIGHTCREW_KEEP": "0"})
    assert "have expired" in project.cli("show", "t1", "--run", "job").out

    project.mission(name="job")
    project.git("branch", "-D", project.branch)
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "--prune=now", "--quiet")
    project.run()
    assert project.on_branch("f01.txt") == "new"


def test_stores_that_were_set_aside_and_idle_caches_are_removed(project):
    project.numbered(1)
    project.mission()
    project.run()
    project.mission(judge={"gate": "false"})
    project.run("--fresh", code=2, env={"NIGHTCREW_KEEP": "0"})
    assert project.status().json["status"] == "succeeded"
    project.mission()
    project.run("--fresh")
    (idle := project.home / "caches/idle").mkdir()
    os.utime(idle, (time.time() - 31 * 86400,) * 2)

    project.cli("clean")
    assert (idle.exists(), len(list(project.home.glob("runs/*/*/bus-*")))) == (False, 1)
    project.cli("clean", "--older-than", "0")
    assert not list(project.home.glob("runs/*/*/bus-*"))


async def test_serve_removes_old_logs_and_no_cache_that_a_run_may_need(tmp_path, monkeypatch):
    monkeypatch.setenv("NIGHTCREW_HOME", str(tmp_path))
    monkeypatch.setenv("NIGHTCREW_KEEP", "0")
    days = {"caches/a": 1, "caches/b": 5, "schedules/logs/a.log": 0, "schedules/logs/b.log": 1}
    for name, age in days.items():
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (time.time() - age * 86400,) * 2)

    with user_server(tmp_path / "s", "-js", "-sd", ".") as url:
        async with connect(url, patience=10) as bus:
            keeping = asyncio.create_task(clean_up_regularly(bus, expiring=False, serving=True))
            await asyncio.to_thread(wait_until, lambda: not path.exists())
            keeping.cancel()

    left = [name for name in days if (tmp_path / name).exists()]
    assert left == ["caches/a", "schedules/logs/a.log"]
