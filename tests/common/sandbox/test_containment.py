"""What bubblewrap and Landlock keep from a command, tried on files and listeners made here."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pytest
from msgspec.structs import replace

import common
from common.base.errors import NightcrewError
from common.sandbox import view

pytestmark = pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

NOBODY = 65534


def write(path, text="secret"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def script(path, text):
    write(path, f"#!/bin/sh\n{text}\n").chmod(0o755)
    return path


async def readable(sandbox, place, *paths):
    command = "; ".join(f"cat '{path}' >/dev/null 2>&1 && echo '{path}'" for path in paths)
    return [*map(Path, (await sandbox.run(command, place, time_limit=30)).output.splitlines())]


@pytest.fixture
def put_on_path(monkeypatch, user_home):
    def put(*folders):
        monkeypatch.setenv("PATH", ":".join([*map(str, folders), os.environ["PATH"]]))

    return put


@pytest.fixture
def python(tmp_path, put_on_path):
    venv.create(tmp_path / "venv", symlinks=True)
    put_on_path(tmp_path / "venv/bin")


async def test_only_the_place_is_readable(make, place, user_home, tmp_path):
    state = place.worktree.parents[1]
    prompt = write(state / "prompts/task.txt")
    secrets = [user_home / ".key", state / "token", place.checkout / ".env", tmp_path / "file"]
    place = replace(place, read=(prompt.parent, state / "absent"))
    assert await readable(make(), place, prompt, *map(write, secrets)) == [prompt]


async def test_only_the_worktree_and_named_paths_are_writable(make, place, user_home):
    carried, shown = write(place.checkout / "vendor/a"), write(user_home / "data/b")
    borrowed, shared = write(place.worktree.parent / "objects/c"), write(user_home / "cache/d")
    place = replace(place, carry=("vendor",), read=(borrowed.parent,))
    sandbox = make(read=("~/data",), write=("~/cache",))
    targets = ("vendor/a", carried, shown, borrowed, shared, user_home / "new")
    await sandbox.run("; ".join(f"echo x > {path}" for path in targets), place, time_limit=30)
    assert [path.read_text() for path in (carried, shown, borrowed)] == ["secret"] * 3
    assert shared.read_text() == "x\n"
    assert not (user_home / "new").exists()
    assert await readable(sandbox, place, shown) == [shown]


@pytest.mark.parametrize("key", ["read", "write"])
async def test_naming_the_home_still_hides_state_and_checkout(make, place, user_home, key):
    notes, token = write(user_home / "notes"), write(place.worktree.parents[1] / "token")
    sandbox = make(**{key: ("~",)})
    assert await readable(sandbox, place, notes, token, write(place.checkout / ".env")) == [notes]
    assert (await sandbox.run('touch file "$HOME/file"', place, time_limit=30)).ok


def test_named_paths_are_checked(make, place):
    with pytest.raises(NightcrewError, match="own state folder"):
        make(read=(str(place.worktree),))
    with pytest.raises(NightcrewError, match="does not exist"):
        make(write=("~/absent",))


async def test_state_inside_the_checkout_stays_hidden(make, place, user_home):
    place = replace(place, checkout=user_home)
    sandbox = make()
    assert await readable(sandbox, place, write(place.worktree.parents[1] / "token")) == []
    assert (await sandbox.run('touch "$HOME/file"', place, time_limit=30)).ok
    assert os.listdir(place.worktree) == []


async def test_another_process_is_out_of_sight(make, place):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        entries = (f"/proc/{other.pid}/{name}" for name in ("environ", "cmdline"))
        assert await readable(make(), place, *entries) == []


@as_root
async def test_root_has_no_privileges(make, place, tmp_path, monkeypatch):
    settings = tmp_path / "etc"
    public, shadow, key = (write(settings / name) for name in ("public", "shadow", "keys/key"))
    locked = write(place.worktree / "locked")
    for path, mode in ((shadow, 0o640), (key.parent, 0o700), (locked, 0)):
        path.chmod(mode)
    monkeypatch.setattr(view, "SETTINGS", str(settings))
    sandbox = make(read=(str(settings),))
    assert await readable(sandbox, place, public, shadow, key, "locked") == [public]
    shadow.unlink()
    assert await readable(sandbox, place, public, key) == [public]


@pytest.mark.usefixtures("python")
async def test_listeners_are_reached_only_with_the_network(make, place):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(30)
        client = 'python -c "import socket as s; s.{}"'.format
        connect = client(f"create_connection({tcp.getsockname()})")
        send = client(f"socket(type=s.SOCK_DGRAM).sendto(b'$WORD', {udp.getsockname()})")
        sandbox = make()
        command = f"{send}; {connect}"
        assert not (await sandbox.run(command, place, time_limit=30, env={"WORD": "closed"})).ok
        opened = await sandbox.run(
            command, place, time_limit=30, env={"WORD": "open"}, network=True
        )
        assert opened.ok
        assert udp.recv(10) == b"open"
        assert (await make(network=True).run(connect, place, time_limit=30)).ok


@pytest.mark.usefixtures("python")
async def test_a_unix_socket_outside_is_out_of_reach(make, place):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        command = f"python -c \"import socket as s; s.socket(1).connect('{folder}/socket')\""
        assert "Error" in (await make().run(command, place, time_limit=30)).output


@pytest.mark.usefixtures("python")
async def test_ordinary_test_suites_find_what_they_need(make, kind, place):
    code = "import multiprocessing, socket, ssl; multiprocessing.Lock(); socket.socketpair()"
    if kind == "bubblewrap":
        code += (
            "; s = socket.create_server(('127.0.0.1', 0)); socket.socket().connect(s.getsockname())"
        )
    outcome = await make().run(f'python -c "{code}"', place, time_limit=30)
    assert outcome.ok, outcome.output


@pytest.mark.parametrize("carried", [True, False])
async def test_an_editable_install_never_leads_to_the_checkout(make, place, put_on_path, carried):
    venv.create(place.checkout / ".venv", symlinks=True)
    site = next(place.checkout.glob(".venv/lib/*/site-packages"))
    write(site / "project.pth", str(place.checkout / "src"))
    write(place.checkout / "src/project.py", "print('old')")
    write(place.worktree / "src/project.py", "print('new')")
    if carried:
        place = replace(place, carry=(".venv",))
    else:
        put_on_path(place.checkout / ".venv/bin")
    command = f"{'.venv/bin/' if carried else ''}python -c 'import project'"
    outcome = await make().run(command, place, time_limit=30)
    assert outcome.output == "new\n"


async def test_toolchains_in_the_home_work_and_expose_nothing_else(
    make, place, user_home, put_on_path
):
    home = user_home
    script(home / "bin/mine", "echo mine")
    script(home / ".cargo/bin/rustup", 'cat "$RUSTUP_HOME/name" "$HOME/.cargo/registry/name"')
    (home / ".cargo/bin/cargo").symlink_to("rustup")
    write(home / ".rustup/name", "rust\n")
    write(home / ".cargo/registry/name", "crate\n")
    script(home / ".pyenv/shims/shim", f"exec {home}/.pyenv/versions/1/bin/real")
    script(home / ".pyenv/versions/1/bin/real", "echo pyenv")
    script(home / ".nvm/v1/bin/nodish", f"cat {home}/.nvm/current/lib/name")
    write(home / ".nvm/v1/lib/name", "nvm\n")
    (home / ".nvm/current").symlink_to("v1")
    tool = home / ".local/share/uv/tools/tool"
    venv.create(tool, symlinks=True)
    script(tool / "bin/tool", f"{tool}/bin/python -c 'print(\"uv\")'")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to(tool / "bin/tool")
    folders = ("bin", ".cargo/bin", ".pyenv/shims", ".nvm/current/bin", ".local/bin", ".")
    put_on_path(*(home / folder for folder in folders))
    names = (
        ".key",
        "lib/a",
        ".cargo/credentials.toml",
        ".local/state/a",
        ".local/share/keyrings/a",
    )
    secrets = [write(home / name) for name in (*names, ".nvm/v1/etc/npmrc")]

    sandbox = make()
    for _ in range(2):
        outcome = await sandbox.run("mine; cargo; shim; nodish; tool", place, time_limit=30)
        assert outcome.output.split() == ["mine", "rust", "crate", "pyenv", "nvm", "uv"]
    assert await readable(sandbox, place, *secrets) == []


async def test_links_planted_at_mount_points_lead_nowhere(make, place, user_home):
    victim = write(user_home / "victim/key")
    write(place.checkout / "vendor/a")
    write(place.checkout / "web/modules/deep/a")
    place = replace(place, carry=("vendor", "web/modules"))
    place.temp.mkdir(parents=True)
    way_in = place.temp / place.checkout.parts[2]
    for planted in (place.worktree / "vendor", place.worktree / "web", place.home, way_in):
        planted.symlink_to(victim.parent)
    assert await readable(make(), place, "vendor/key", "web/key", victim) == []
    assert os.listdir(victim.parent) == ["key"]
    assert (place.worktree / "web").is_symlink()


@as_root
def test_an_ordinary_user_is_contained_too(make, kind, monkeypatch, lacking):
    make()
    python = shutil.which("python3", path="/usr/bin") or lacking("the system has no python3")
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        # Other tests' processes write there while this one copies.
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(common.__file__).parent, home / "source/common", ignore=caches)
        script(home / "bin/tool", "echo tool")
        shutil.copy(shutil.which("bwrap") or python, home / "bin")
        place = [home / "state/worktree", home / "state/scratch", home / "project"]
        write(place[0] / "file", "worktree\n")
        carried = write(place[2] / "vendor/file", "carried\n")
        secrets = f"{write(home / '.key')} {write(home / 'state/token')} {write(place[2] / '.env')}"
        for path in (home, *home.rglob("*")):
            os.chown(path, NOBODY, NOBODY)
        monkeypatch.setenv("HOME", folder)
        monkeypatch.setenv("NIGHTCREW_HOME", f"{home}/state")
        monkeypatch.setenv("PATH", f"{home}/bin:/usr/bin:/bin")
        job = {
            "source": f"{home}/source",
            "python": python,
            "user": NOBODY,
            "kind": kind,
            "place": [*map(str, place)],
            "hosts": ["a.test"],
            "command": f"exec 2>&-; id -u; tool; cat file vendor/file {secrets}; echo >vendor/file;"
            " bash -c 'exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:} && echo proxy'",
        }
        driver = [sys.executable, Path(__file__).with_name("driver.py"), json.dumps(job)]
        output = subprocess.run(driver, stdout=subprocess.PIPE, text=True, check=True).stdout
        assert output.split() == [str(NOBODY), "tool", "worktree", "carried", "proxy"]
        assert carried.read_text() == "carried\n"
