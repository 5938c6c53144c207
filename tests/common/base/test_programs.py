"""Finding programs, and unpacking them with the real apt from a repository made here."""

import os
import platform
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from common.base import programs
from common.base.errors import NightcrewError


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def pretend_system(monkeypatch, name, like=""):
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": name, "ID_LIKE": like})


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """The only folder on PATH."""
    folder = tmp_path / "tools"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("NIGHTCREW_HOME", str(tmp_path / "state folder"))
    monkeypatch.setattr(programs, "SYSTEM_FOLDERS", ())
    return folder


@pytest.fixture
def publish(tmp_path, tools, monkeypatch):
    """Add a package to the one working source that apt knows. Another source is broken."""
    for name in ("apt-get", "dpkg", "dpkg-deb", "tar", "rm"):
        found = shutil.which(name, path="/usr/bin:/bin")
        if not found:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {name}")
        (tools / name).symlink_to(found)
    pretend_system(monkeypatch, "ubuntu", "debian")
    source, etc = tmp_path / "source", tmp_path / "etc"
    for folder in (source, etc / "apt.conf.d", etc / "preferences.d"):
        folder.mkdir(parents=True)
    (etc / "sources.list").write_text(
        f"deb [trusted=yes] copy:{source} ./\ndeb [trusted=yes] copy:{tmp_path}/gone ./\n"
    )
    (etc / "status").touch()
    (etc / "config").write_text(
        f'Dir::Etc "{etc}"; Dir::State "{etc}"; Dir::State::status "{etc}/status";'
        f'APT::Sandbox::User "root"; APT::Update::Pre-Invoke {{ ": > {tmp_path}/hook-ran"; }};'
    )
    monkeypatch.setenv("APT_CONFIG", str(etc / "config"))

    def publish(name, path, text, fields=""):
        control = f"Package: {name}\nVersion: 1\nArchitecture: all\n{fields}"
        tree, archive = tmp_path / name, source / f"{name}.deb"
        script(tree / path, text)
        (tree / "DEBIAN").mkdir(mode=0o755)
        (tree / "DEBIAN/control").write_text(f"{control}Maintainer: a\nDescription: a\n")
        subprocess.run(["dpkg-deb", "--build", tree, archive], check=True, capture_output=True)
        digest = sha256(archive.read_bytes()).hexdigest()
        with open(source / "Packages", "a") as index:
            index.write(f"{control}Filename: {archive.name}\nSize: {archive.stat().st_size}\n")
            index.write(f"SHA256: {digest}\n\n")

    return publish


def test_an_installed_program_is_used_silently(tools, tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "SYSTEM_FOLDERS", (str(tmp_path / "sbin"),))
    server = script(tmp_path / "sbin/nats-server", "echo nats-server: v2.10.1")
    bwrap = script(tools / "bwrap", "")
    assert (programs.nats_server(pytest.fail)[0], programs.bubblewrap(pytest.fail)) == (
        server,
        bwrap,
    )


@pytest.mark.parametrize(
    ("answer", "message"), [("v2.9.9", r"2\.9\.9.*2\.9\.10 or newer.*PATH"), ("?", "did not state")]
)
def test_an_old_or_broken_server_is_refused(tools, answer, message):
    script(tools / "nats-server", f"echo '{answer}'")
    with pytest.raises(NightcrewError, match=message):
        programs.nats_server(print)


def test_a_program_in_the_current_folder_is_not_trusted(tools, monkeypatch):
    pretend_system(monkeypatch, "arch")
    script(tools / "bwrap", "")
    monkeypatch.chdir(tools)
    monkeypatch.setenv("PATH", ".")
    with pytest.raises(NightcrewError, match="sudo pacman -S bubblewrap"):
        programs.bubblewrap(print)


@pytest.mark.usefixtures("tools")
def test_other_systems_get_their_install_command(monkeypatch):
    pretend_system(monkeypatch, "rocky", "rhel fedora")
    with pytest.raises(NightcrewError, match="sudo dnf install bubblewrap"):
        programs.bubblewrap(print)


def test_the_package_is_unpacked_once_for_many_callers(publish, tmp_path):
    publish("nats-server", "usr/sbin/nats-server", "echo v2.9.10")
    leftover = script(tmp_path / "state folder/programs/nats-server.partial-x/half", "")
    said = []
    with ThreadPoolExecutor(4) as callers:
        ((path, _),) = set(callers.map(programs.nats_server, [said.append] * 4))
    assert path.is_relative_to(tmp_path / "state folder")
    assert len(said) == 1
    assert not leftover.exists()
    assert not (tmp_path / "hook-ran").exists()


def test_missing_libraries_are_unpacked_too(publish):
    publish("libpart", "usr/lib/arch/libpart.so.1", "echo loaded")
    publish("bubblewrap", "usr/bin/bwrap", '"$LD_LIBRARY_PATH/libpart.so.1"', "Depends: libpart\n")
    assert subprocess.check_output([programs.bubblewrap(print)]) == b"loaded\n"


def test_a_failed_unpack_gives_the_cause_and_can_be_tried_again(publish):
    with pytest.raises(NightcrewError, match=r"(?s)Unable to locate.*sudo apt install bubblewrap"):
        programs.bubblewrap(print)
    publish("bubblewrap", "usr/bin/bwrap", "")
    assert programs.bubblewrap(print).exists()
