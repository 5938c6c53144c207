from contextlib import closing

import pytest

from common.base import files
from common.runtime.workspaces.worktree_root import WorktreeRoot, sweep, worktrees_folder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NIGHTCREW_HOME", str(tmp_path))
    return worktrees_folder()


def test_a_process_killed_before_it_named_its_lock_leaves_nothing(folder):
    (folder / "dead.new").touch()
    with files.lock(folder / "living.new"):
        sweep()
    assert [path.name for path in folder.iterdir()] == ["living.new"]


def test_a_sweep_just_before_the_lock_is_taken_does_not_cost_the_worktrees(folder, monkeypatch):
    def swept_first(path):
        monkeypatch.setattr(files, "lock", lock)
        opened = path.open("ab")
        sweep()
        return opened

    lock = files.lock
    monkeypatch.setattr(files, "lock", swept_first)
    with closing(WorktreeRoot("worker")) as root:
        root.folder.mkdir()
        sweep()
        assert root.folder.exists()
    assert not list(folder.iterdir())
