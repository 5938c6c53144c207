import json
import tarfile
from pathlib import Path

import pytest

from common.domain.protocol.events import FORMAT
from common.git.repository import Repository
from nightcrew.host.folder import RunFolder
from tests.stored_runs.make import set_up
from tests.stored_runs.make_bisecting import BAD, MODULES, write_mission


def keeps(old, new):
    """Whether `new` says all that `old` said. It may say more."""
    if isinstance(old, dict):
        return all(key in new and keeps(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(keeps, old, new))
    return old == new


@pytest.fixture
def restore(project, monkeypatch):
    """Put a stored run and its repository in place, and return the summary that it had."""

    def restore(name):
        monkeypatch.setenv("NIGHTCREW_HOME", str(project.home))
        repository = Repository(project.root)
        folder = RunFolder.of(repository, "job")
        folder.create(repository, "job")
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
            # The filter came with Python 3.11.4, and later versions warn without it.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder.path)
        project.git("fetch", "--update-head-ok", folder.path / "repository.bundle", "refs/*:refs/*")
        project.git("reset", "--hard", "--quiet")
        return json.loads((folder.path / "summary.json").read_text())

    return restore


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_run_stored_by_an_earlier_release_opens_whole_and_finishes(
    project, provider, restore, version
):
    stored = restore(f"format-{version}")
    set_up(project, provider)

    assert keeps(stored, project.status().json)
    assert "sed -i s/old/new/ f03.txt" in project.cli("show", "t3").out
    project.cli("approve", "t4")
    project.cli("answer", "t5", "Say new.")
    done = project.run(code=1)

    assert done.paths("accepted") == ["f01.txt", "f03.txt", "f04.txt", "f05.txt"]
    assert [seen.step for seen in provider.requests] == [1, 2]
    assert not provider.refusals


def test_a_run_killed_in_mid_bisection_opens_whole_and_blames_only_its_culprits(project, restore):
    stored = restore("format-1-bisecting")
    write_mission(project)

    assert keeps(stored, project.status().json)
    assert project.landed() == ["t1", "t2", "t3", "t4"]
    done = project.run(code=1)

    assert done.paths("failed") == [f"{name}.py" for name in BAD]
    assert done.paths("accepted") == [f"{name}.py" for name in MODULES if name not in BAD]
    assert len(project.landed()) == 14
    assert project.git("merge-base", stored["head"], project.branch) == stored["head"]
    assert {task["attempts"] for task in done.tasks.values()} == {1}
