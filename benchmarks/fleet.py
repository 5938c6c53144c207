"""A fleet on this machine, whose processes share only a nats-server."""

from collections.abc import Iterator
from contextlib import contextmanager

from tests.project import Project
from tests.server import user_server


@contextmanager
def serving(project: Project, judges: int) -> Iterator[str]:
    """Yields the server's URL once all are ready. By default a judge has one gate slot."""
    with user_server(project.folder / "server", "-js", "-sd", ".") as url:
        crew = []
        for number, role in enumerate(["planner", "worker", *["judge"] * judges]):
            home = {"NIGHTCREW_HOME": str(project.folder / f"host-{number}")}
            crew.append(project.start(role, "--nats", url, cwd=project.folder, env=home))
        for process in crew:
            process.wait_for("serves")
        yield url
        for process in crew:
            process.process.terminate()
        for process in crew:
            process.finish(0)
