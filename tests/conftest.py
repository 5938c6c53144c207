import gc
import tempfile

import pytest

from common.git.cache import Cache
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
        history, shallow = repository.recent_history(commit)
        cache.cut_history_at(shallow)
        with tempfile.TemporaryFile(buffering=0) as pack:
            repository.pack(history, pack)
            cache.unpack(commit, pack, large=True)
        return commit

    return base
