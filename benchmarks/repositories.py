"""One mission over many tiny repositories, against ten times fewer and against a shell loop."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks import stage
from benchmarks.figure import Figure
from tests.project import Project

FEW, MANY, TASKS = 20, 200, 3


def measure() -> Iterator[Figure]:
    few, many = _campaign(FEW), _campaign(MANY)
    with _repositories(MANY) as (project, others):
        for other in others:
            stage.mission(other)
        loop = stage.shell(
            project,
            "for each in ../r[0-9]*; do nightcrew run $each/nightcrew.toml; done 2>/dev/null",
        )
        assert all(len(other.landed()) == TASKS for other in others)
    work = f"{MANY} repositories"
    for what, unit, small, large in (
        ("time", "ms", few.seconds * 1000 / FEW, many.seconds * 1000 / MANY),
        ("memory", "MB", few.peak_mb / FEW, many.peak_mb / MANY),
    ):
        baseline = f"{FEW} repositories, {small:.3g} {unit}"
        yield Figure(
            f"{work}: {what} for each", f"{large:.3g} {unit}", baseline, large / small, 1.3
        )
    baseline = f"a loop over `nightcrew run`, {loop:.0f} s"
    yield Figure(
        f"{work}: speed", f"{many.seconds:.0f} s", baseline, loop / many.seconds, 2, at_least=True
    )


def _campaign(number: int) -> stage.Timed:
    with _repositories(number) as (project, others):
        stage.mission(project, repo={"each": [f"../{other.root.name}" for other in others]})
        timed = stage.timed(project)
        assert timed.summary["status"] == "succeeded"
        assert all(len(other.landed()) == TASKS for other in others)
        return timed


@contextmanager
def _repositories(number: int) -> Iterator[tuple[Project, list[Project]]]:
    with stage.empty() as project:
        others = [Project(project.folder, f"r{n}") for n in range(number)]
        for other in others:
            other.commit({f"{n}.todo": f"old\n{other.root.name}\n" for n in range(TASKS)})
        yield project, others
