"""Finds the outside programs that nightcrew needs, or unpacks them from the distribution."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct

from common.base import files
from common.base.errors import NightcrewError
from common.base.home import home

OLDEST_NATS = (2, 9, 10)

# Debian installs servers here, and leaves it off an ordinary user's PATH.
SYSTEM_FOLDERS: tuple[str, ...] = ("/usr/sbin",)

_APT_SECONDS = 300


class _Program(Struct, frozen=True):
    command: str
    package: str
    install: Mapping[str, str]  # by os-release ID
    elsewhere: str


_NATS = _Program(
    command="nats-server",
    package="nats-server",
    install={
        "debian": "sudo apt install nats-server",
        "fedora": "sudo dnf install nats-server",
        "arch": "sudo pacman -S nats-server",
        "alpine": "sudo apk add nats-server",
        "nixos": "nix-env -iA nixos.nats-server",
        "darwin": "brew install nats-server",
    },
    elsewhere="go install github.com/nats-io/nats-server/v2@latest, or put a release from "
    "https://github.com/nats-io/nats-server/releases on PATH",
)
_BUBBLEWRAP = _Program(
    command="bwrap",
    package="bubblewrap",
    install={
        "debian": "sudo apt install bubblewrap",
        "fedora": "sudo dnf install bubblewrap",
        "arch": "sudo pacman -S bubblewrap",
        "alpine": "sudo apk add bubblewrap",
        "suse": "sudo zypper install bubblewrap",
        "nixos": "nix-env -iA nixos.bubblewrap",
    },
    elsewhere="your distribution's bubblewrap package (it exists only for Linux)",
)


class _UnpackFailed(Exception):
    """Why the distribution's package could not be used."""


def nats_server(say: Callable[[str], None]) -> tuple[Path, tuple[int, ...]]:
    """A nats-server that is new enough, and its version."""
    path = _obtain(_NATS, say)
    answer = _run(path, "--version").stdout.strip()
    version = re.search(r"(\d+)\.(\d+)\.(\d+)", answer)
    if not version:
        raise NightcrewError(
            f"{path} did not state its version ({answer or 'no output'}). "
            f"Remove it, or install it again with: {_install_command(_NATS)}"
        )
    if (numbers := tuple(map(int, version.groups()))) < OLDEST_NATS:
        upgrade = _NATS.install["darwin"] if sys.platform == "darwin" else _NATS.elsewhere
        raise NightcrewError(
            f"{path} is version {version[0]}, and nightcrew needs "
            f"{'.'.join(map(str, OLDEST_NATS))} or newer. "
            f"Put a newer one ahead of it on PATH: {upgrade}"
        )
    return path, numbers


def bubblewrap(say: Callable[[str], None]) -> Path:
    """The `bwrap` program. Whether the kernel lets it work is for the sandbox to find out."""
    return _obtain(_BUBBLEWRAP, say)


def _obtain(program: _Program, say: Callable[[str], None]) -> Path:
    # A relative entry would find a program in whatever repository we were started in.
    folders = [folder for folder in (*os.get_exec_path(), *SYSTEM_FOLDERS) if os.path.isabs(folder)]
    if found := shutil.which(program.command, path=os.pathsep.join(folders)):
        return Path(found)
    unpacked = home() / "programs" / program.package / program.command
    if unpacked.exists():
        return unpacked
    fix = f"Install it with: {_install_command(program)}"
    if "debian" not in _systems():
        raise NightcrewError(f"{program.package} is not installed. {fix}")
    try:
        _unpack_once(program, unpacked, say)
    except (_UnpackFailed, OSError) as error:
        raise NightcrewError(
            f"{program.package} is not installed, and unpacking the distribution's package "
            f"failed: {error}\n{fix}"
        ) from error
    return unpacked


def _systems() -> list[str]:
    """This system's name, then those of the systems that it derives from."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return [sys.platform]
    names = [release["ID"], *release.get("ID_LIKE", "").split()]
    return [*names, "debian"] if "ubuntu" in names else names


def _install_command(program: _Program) -> str:
    known = (program.install[name] for name in _systems() if name in program.install)
    return next(known, program.elsewhere)


def _unpack_once(program: _Program, unpacked: Path, say: Callable[[str], None]) -> None:
    """The folder appears by one rename, so it is either absent or complete."""
    final = unpacked.parent
    final.parent.mkdir(exist_ok=True)
    with files.lock(final.parent / f"{program.package}.lock"):
        if unpacked.exists():
            return
        say(
            f"{program.package} is not installed. Unpacking the distribution's package into "
            f"{final}; nothing else on this machine changes."
        )
        prefix = f"{program.package}.partial-"
        for leftover in (final, *final.parent.glob(f"{prefix}*")):
            shutil.rmtree(leftover, ignore_errors=True)
        # A fresh name each time: the apt-get of a killed process may still be writing to its own.
        with tempfile.TemporaryDirectory(prefix=prefix, dir=final.parent) as work:
            _unpack(program, Path(work)).rename(final)


def _unpack(program: _Program, work: Path) -> Path:
    tree, archives = work / "tree", work / "cache" / "archives"
    for folder in (tree, work / "lists" / "partial", archives / "partial"):
        folder.mkdir(parents=True)
    # The system's hooks would act on the system's own cache.
    hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
    (work / "apt.conf").write_text("".join(f"#clear APT::Update::{hook};\n" for hook in hooks))
    apt = (
        *("apt-get", "-qq", "-c", f"{work}/apt.conf"),
        *("-o", f"Dir::State::Lists={work}/lists", "-o", f"Dir::Cache={work}/cache"),
        *("-o", "Debug::NoLocking=true", "-o", "Acquire::Languages=none"),
    )

    # One broken source fails the update, though the others may hold what we need.
    update = _run(*apt, "update")
    download = _run(*apt, "download", program.package, cwd=archives)
    if download.returncode:
        raise _UnpackFailed((update.stdout + download.stdout).strip())
    entry = _extract(program, archives, tree)
    if _run(entry, "--version").returncode:
        # Shared libraries are missing: fetch what installing the package would add.
        _require(*apt, "install", "--download-only", "--no-install-recommends", program.package)
        _require(_extract(program, archives, tree), "--version")
    return tree


def _extract(program: _Program, archives: Path, tree: Path) -> Path:
    """Extract every archive, and give the program an entry point that survives a move."""
    for archive in archives.glob("*.deb"):
        _require("dpkg-deb", "--extract", archive, tree)
    binary = next(tree.glob(f"*/**/*bin/{program.command}"), None)
    if binary is None:
        raise _UnpackFailed(f"it holds no program named {program.command}")
    entry = tree / program.command
    entry.unlink(missing_ok=True)
    libraries = sorted({path.parent.relative_to(tree) for path in tree.rglob("lib*.so*")})
    if libraries:
        search = ":".join(f"${{0%/*}}/{folder}" for folder in libraries)
        start = f'exec "${{0%/*}}/{binary.relative_to(tree)}" "$@"'
        entry.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH="{search}" {start}\n')
        entry.chmod(0o755)
    else:
        entry.symlink_to(binary.relative_to(tree))
    return entry


def _require(*argv: str | Path) -> None:
    result = _run(*argv)
    if result.returncode:
        raise _UnpackFailed(result.stdout.strip())


def _run(*argv: str | Path, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """A program that cannot start or does not end counts as one that failed."""
    try:
        return subprocess.run(
            argv,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=_APT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(argv, 127, f"{error}\n")
