"""Real sandboxes around a made-up user: a home, a checkout and one slot."""

import os
from pathlib import Path

import pytest

from common.base import programs
from common.base.errors import NightcrewError
from common.domain.mission.mission import SandboxSpec
from common.sandbox import WorkingArea, choose


def _lacking(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(reason))


@pytest.fixture(scope="session")
def bwrap_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NIGHTCREW_HOME", str(tmp_path_factory.mktemp("programs")))
        try:
            program = programs.bubblewrap(print)
        except NightcrewError:
            return ""
    folder = tmp_path_factory.mktemp("bwrap")
    (folder / "bwrap").symlink_to(program.resolve())
    return str(folder)


@pytest.fixture
def user_home(tmp_path, monkeypatch, bwrap_folder):
    home = tmp_path / "user"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("NIGHTCREW_HOME", str(home / ".local/state/nightcrew"))
    monkeypatch.setenv("PATH", f"{bwrap_folder}:/usr/bin:/bin")
    return home


@pytest.fixture
def place(user_home):
    slot = Path(os.environ["NIGHTCREW_HOME"], "slot")
    place = WorkingArea(slot / "worktree", slot / "scratch", user_home / "project")
    place.worktree.mkdir(parents=True)
    place.checkout.mkdir()
    return place


@pytest.fixture
def make(kind, place):
    """Choose the sandbox, after the test has arranged the machine."""

    def make(**spec):
        try:
            return choose(SandboxSpec(kind=kind, **spec), print, models=True)
        except NightcrewError as error:
            if "does not work here" not in str(error):
                raise
            _lacking(error)

    return make


@pytest.fixture
def lacking():
    return _lacking
