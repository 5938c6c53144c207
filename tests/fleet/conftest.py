import itertools

import pytest

from tests.server import user_server


@pytest.fixture
def url(tmp_path):
    with user_server(tmp_path / "server", "-js", "-sd", ".") as url:
        yield url


@pytest.fixture
def hire(project):
    """Starts a process for each role named, each with a home of its own, as on another host."""
    hosts = itertools.count(1)

    def hire(url, roles, *options, env=None, ready=True):
        crew = []
        for role in roles.split():
            own = {"NIGHTCREW_HOME": str(project.folder / f"host-{next(hosts)}")} | (env or {})
            crew.append(project.start(role, "--nats", url, *options, cwd=project.folder, env=own))
        for process in crew if ready else ():
            process.wait_for("serves")
        return crew

    return hire
