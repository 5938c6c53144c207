import pytest

from tests.loopback import Provider
from tests.project import Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
