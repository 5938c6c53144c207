import pytest

from tests.project import Project


class Repositories(dict):
    """Beside the project's own, whose folder holds the mission file."""

    def __init__(self, project):
        self._project = project

    def add(self, *names, files=None):
        for name in names:
            self[name] = Project(self._project.folder, name)
            self[name].commit(files or {f"{name}.txt": "old\n"})
        return [f"../{name}" for name in names]


@pytest.fixture
def repos(project):
    return Repositories(project)
