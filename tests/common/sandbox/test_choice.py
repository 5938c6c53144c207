"""Which sandbox a mission gets on a machine where some do not work."""

import errno
import os

import pytest

from common.base.errors import NightcrewError
from common.domain.mission.mission import SandboxSpec
from common.sandbox import choose, launcher


@pytest.fixture
def no_namespaces(user_home, monkeypatch):
    bwrap = user_home / "bwrap"
    bwrap.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1")
    bwrap.chmod(0o755)
    monkeypatch.setenv("PATH", f"{user_home}:{os.environ['PATH']}")


@pytest.fixture
def no_landlock(monkeypatch):
    def absent():
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(launcher, "landlock_abi", absent)


@pytest.mark.parametrize("kind", ["bubblewrap"])
async def test_bubblewrap_comes_first_and_silently(make):
    make()
    said = []
    sandbox = choose(SandboxSpec(env=("TOKEN",)), said.append, models=True)
    assert (sandbox.kind, said) == ("bubblewrap", [])
    assert "TOKEN" in " ".join(sandbox.describe())


@pytest.mark.parametrize("kind", ["landlock"])
@pytest.mark.usefixtures("no_namespaces")
def test_landlock_serves_where_namespaces_are_closed(make):
    make()
    said = []
    sandbox = choose(SandboxSpec(), said.append, models=True)
    assert sandbox.kind == "landlock"
    assert "No permissions" in said[0]
    assert "no loopback" in " ".join(sandbox.describe())


@pytest.mark.usefixtures("no_namespaces", "no_landlock")
def test_with_neither_only_a_mission_without_models_runs():
    said = []
    assert choose(SandboxSpec(), said.append, models=False).kind == "none"
    assert "No sandbox works here" in said[0]
    with pytest.raises(NightcrewError, match='kind = "none"'):
        choose(SandboxSpec(), said.append, models=True)
    with pytest.raises(NightcrewError, match=r"confine commands to sandbox\.hosts"):
        choose(SandboxSpec(hosts=("a.test",)), said.append, models=False)
    with pytest.raises(NightcrewError, match="confine commands to the gateway"):
        choose(SandboxSpec(), said.append, models=True, services=True)
    assert "no sandbox" in choose(SandboxSpec(kind="none"), print, models=True).describe()[0]


@pytest.mark.parametrize(("kind", "cause"), [("bubblewrap", "No perm"), ("landlock", "not impl")])
@pytest.mark.usefixtures("no_namespaces", "no_landlock")
def test_a_named_kind_that_fails_gives_the_cause_and_the_fix(kind, cause):
    with pytest.raises(NightcrewError, match=f'(?s){cause}.*kind = "auto"'):
        choose(SandboxSpec(kind=kind), print, models=False)
