import json
import tarfile
from pathlib import Path

import pytest

from common.events import FORMAT
from common.git.repository import Repository
from nightcrew.local.folder import RunFolder
from tests.stored_runs.make import set_up


def keeps(old, new):
    """Whether `new` says all that `old` said. It may say more."""
    if isinstance(old, dict):
        return all(key in new and keeps(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(keeps, old, new))
    return old == new


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_run_stored_by_an_earlier_release_opens_whole_and_finishes(
    project, provider, monkeypatch, version
):
    monkeypatch.setenv("NIGHTCREW_HOME", str(project.home))
    repository = Repository(project.root)
    folder = RunFolder.of(repository, "job")
    folder.create(repository, "job")
    with tarfile.open(Path(__file__).with_name(f"format-{version}.tar.xz")) as archive:
        # The filter came with Python 3.11.4, and later versions warn without it.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder.path)
    project.git("fetch", "--update-head-ok", folder.path / "repository.bundle", "refs/*:refs/*")
    project.git("reset", "--hard", "--quiet")
    set_up(project, provider)

    stored = json.loads((folder.path / "summary.json").read_text())
    assert keeps(stored, project.status().json)
    assert "sed -i s/old/new/ f03.txt" in project.cli("show", "t3").out
    project.cli("approve", "t4")
    project.cli("answer", "t5", "Say new.")
    done = project.run(code=1)

    assert done.paths("accepted") == ["f01.txt", "f03.txt", "f04.txt", "f05.txt"]
    assert [seen.step for seen in provider.requests] == [1, 2]
    assert not provider.refusals
