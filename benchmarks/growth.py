"""Ten times the tasks, in a repository of the same size."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks import stage
from benchmarks.figure import Figure

FEW, MANY = 1000, 10_000


def measure() -> Iterator[Figure]:
    few, _ = _run(FEW)
    many, status = _run(MANY)
    work = f"{MANY:,} tasks"
    for what, unit, small, large in (
        ("time", "ms", few.seconds * 1000 / FEW, many.seconds * 1000 / MANY),
        ("memory", "kB", few.peak_mb * 1000 / FEW, many.peak_mb * 1000 / MANY),
    ):
        baseline = f"{FEW:,} tasks, {small:.1f} {unit}"
        yield Figure(
            f"{work}: {what} per task", f"{large:.1f} {unit}", baseline, large / small, 1.3
        )
    yield Figure(f"{work}: `status --json`", f"{status:.2f} s", "none", status, 1, " s")


def _run(tasks: int) -> tuple[stage.Timed, float]:
    with stage.repository(MANY, tasks) as project:
        stage.mission(project)
        timed, seconds = stage.run(project, accepted=tasks), []
        for _ in range(5):
            began = time.monotonic()
            asking = project.start("status", "--json")
            asking.process.wait()
            seconds.append(time.monotonic() - began)
            assert len(asking.finish(0).tasks) == tasks
        return timed, median(seconds)
