import gc
import itertools
import os
import tempfile

import pytest

from common.git.cache import Cache
from common.git.history import history_of
from common.git.repository import Repository
from tests.loopback import Provider
from tests.project import Project

# As the command does, which makes loading the SDKs and simulating runs much quicker.
gc.set_threshold(50_000)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()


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


@pytest.fixture
def as_the_user(project, monkeypatch):
    """For code that runs git in the test's own process: the project's home and git settings."""
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_", "EMAIL"))]:
        monkeypatch.delenv(name)
    for name in ("HOME", "NIGHTCREW_HOME"):
        monkeypatch.setenv(name, project.env[name])
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def cache(project):
    cache = Cache(project.folder / "cache")
    yield cache
    cache.close()


@pytest.fixture
def base(project, cache):
    """Commit these files, bring them into the cache, and return the commit."""

    def base(files):
        commit, repository = project.commit(files), Repository(project.root)
        history = history_of(repository, commit)
        cache.cut_history_at(history.shallow)
        with tempfile.TemporaryFile(buffering=0) as pack:
            repository.pack(history.commits, pack, bare=history.bare)
            cache.unpack(commit, pack, large=True)
        return commit

    return base
