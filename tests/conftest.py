import gc

import pytest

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
