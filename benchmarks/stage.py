"""A made-up repository, and timed runs of the installed command on it."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.project import Project

EDIT, CHECK = "sed -i s/old/new/ {paths}", "grep -q new {paths}"
FILES_PER_FOLDER = 50


@dataclass(frozen=True)
class Timed:
    seconds: float
    summary: dict
    # The largest sum of the resident memory of nightcrew's processes and its nats-server.
    peak_mb: float


@contextmanager
def empty() -> Iterator[Project]:
    with (
        tempfile.TemporaryDirectory(prefix="nightcrew-benchmark-") as folder,
        closing(Project(Path(folder))) as project,
    ):
        # Or a large commit would start a collection of its own, in the background.
        project.git("config", "gc.auto", "0")
        yield project


@contextmanager
def repository(files: int, tasks: int) -> Iterator[Project]:
    """`files` files of 20 lines. `tasks` of them, evenly spread, end in .todo and need the edit."""
    with empty() as project:
        chosen = {number * files // tasks for number in range(tasks)}
        project.commit({_name(n, n in chosen): _text(n) for n in range(files)})
        project.git("gc", "--quiet")
        # Git reads again any file that is no older than its index, which would slow the baselines.
        time.sleep(1.1)
        project.git("update-index", "--really-refresh")
        project.git("status")
        os.sync()
        yield project


def mission(project: Project, **keys: object) -> None:
    trivial = {
        "planner": {"glob": "**/*.todo", "check": CHECK},
        "worker": {"command": EDIT},
        "sandbox": {"kind": "bubblewrap"},
    }
    project.mission(**trivial | keys)


def run(project: Project, *options: object, accepted: int) -> Timed:
    done = timed(project, *options)
    landed = [p for t in done.summary["tasks"] if t["state"] == "accepted" for p in t["paths"]]
    assert len(landed) == accepted == len(project.landed()), done.summary["reason"]
    return done


def timed(project: Project, *options: object) -> Timed:
    began, peak = time.monotonic(), 0.0
    started = project.start("run", "--json", *options)
    while True:
        try:
            started.process.wait(timeout=0.5)
            break
        except subprocess.TimeoutExpired:
            peak = max(peak, sum(map(_resident_mb, [started.pid, *started.children().values()])))
    seconds, done = time.monotonic() - began, started.finish()
    return Timed(seconds, done.json, peak)


def shell(project: Project, script: str) -> float:
    """The wall time of a script in the user's checkout."""
    identity = {"NAME": "Test", "EMAIL": "test@example.invalid"}
    env = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in identity.items()}
    began = time.monotonic()
    subprocess.run(["sh", "-ec", script], cwd=project.root, env=project.env | env, check=True)
    return time.monotonic() - began


def _name(number: int, todo: bool) -> str:
    folder = number // FILES_PER_FOLDER
    return f"src/p{folder // 40}/m{folder % 40}/f{number}.{'todo' if todo else 'txt'}"


def _text(number: int) -> str:
    return "old\n" + "".join(f"line {line} of file {number}\n" for line in range(19))


def _resident_mb(pid: int) -> float:
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    except OSError:
        return 0.0
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6
