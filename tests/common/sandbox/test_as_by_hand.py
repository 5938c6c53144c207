"""Tools behave in the sandbox as they do in the user's shell."""

import asyncio
import os
import shutil
import subprocess

import pytest
from msgspec.structs import replace

from tests.runners import PACKAGES

pytestmark = pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])


@pytest.fixture
def program(lacking):
    path = os.environ["PATH"]
    return lambda name: shutil.which(name, path=path) or lacking(f"{name} is missing")


def run(sandbox, place, command, **options):
    return asyncio.run(sandbox.run(command, place, time_limit=120, **options))


@pytest.mark.parametrize("terminal", ["xterm-256color", None])
def test_the_kind_of_terminal_is_the_users(make, place, monkeypatch, terminal):
    monkeypatch.setenv("TERM", terminal or "")
    if not terminal:
        monkeypatch.delenv("TERM")
    by_hand = subprocess.run(["printenv", "TERM"], capture_output=True, text=True).stdout
    assert run(make(), place, "printenv TERM").output == by_hand


def test_java_can_make_a_temporary_file(program, make, place):
    (place.worktree / "T.java").write_text(
        "class T { public static void main(String[] a) throws Exception {"
        ' System.out.println(java.io.File.createTempFile("abc", null).exists()); } }'
    )
    outcome = run(make(), place, f"{program('java')} -XX:TieredStopAtLevel=1 T.java")
    assert outcome.output.endswith("true\n")


def test_uv_and_cargo_are_told_what_they_cannot_do(make, place):
    (place.checkout / ".venv").mkdir()
    sandbox, command = make(), "echo $UV_OFFLINE,$CARGO_NET_OFFLINE,$UV_NO_SYNC"
    assert run(sandbox, replace(place, carry=(".venv",)), command).output == "1,true,1\n"
    assert run(sandbox, place, command, network=True).output == ",,\n"


def test_a_cache_that_a_variable_has_moved_is_found_in_the_private_home(
    make, place, user_home, monkeypatch
):
    for name in ("bin/go", "modules/a"):
        (user_home / name).parent.mkdir()
        (user_home / name).write_text("there")
    monkeypatch.setenv("PATH", f"{user_home}/bin", prepend=":")
    monkeypatch.setenv("GOMODCACHE", f"{user_home}/modules")
    assert run(make(), place, "cat ~/go/pkg/mod/a").output == "there"


def test_yarn_adds_no_warning_to_a_scripts_output(program, lacking, make, place, monkeypatch, kind):
    if kind == "landlock":
        pytest.skip("Yarn 1 reads /proc, which Landlock closes")
    if not (PACKAGES / ".bin/yarn").exists():
        lacking("yarn is missing")
    monkeypatch.setenv("PATH", f"{PACKAGES}/.bin:{os.path.dirname(program('node'))}", prepend=":")
    (place.worktree / "package.json").write_text('{"private": true, "scripts": {"a": "echo ran"}}')
    output = run(make(), place, "yarn run a").output
    assert "\nran\n" in output
    assert "warning" not in output
