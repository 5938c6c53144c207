import pytest

from tests.server import user_server


@pytest.fixture
def url(tmp_path):
    with user_server(tmp_path / "server", "-js", "-sd", ".") as url:
        yield url
