from contextlib import closing

import pytest

from tests.server import UserServer


@pytest.fixture
def server(tmp_path):
    with closing(UserServer(tmp_path / "server", "-js", "-sd", ".")) as server:
        yield server
