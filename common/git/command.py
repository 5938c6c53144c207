"""Runs git on the host, free of hooks and of whatever the environment points it at."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import IO

from common.base.errors import NightcrewError
from common.base.files import require_space
from common.base.home import home

# These say how to reach a remote, or give the user's settings. All others say where to work.
_HARMLESS = (
    *("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_PROXY", "GIT_HTTP", "GIT_ALLOW_PROTOCOL"),
    *("GIT_CONFIG", "GIT_EXEC_PATH", "GIT_CEILING"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
)
_ALWAYS = {
    "LC_ALL": "C",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
}
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "color.ui=false",
)


class GitError(NightcrewError):
    pass


def clones() -> Path:
    """Where the copies of `repo.url` are."""
    return home() / "clones"


def as_the_user(folder: Path, url: str | None = None) -> dict[str, str]:
    """For the user's repository, where their identity, credentials and safe.directory matter."""
    kept = {k: v for k, v in os.environ.items() if k[:4] != "GIT_" or k.startswith(_HARMLESS)}
    if folder.resolve().parent != clones().resolve():
        return kept | _ALWAYS
    # With `safe.bareRepository = explicit`, git opens a bare repository only if it is named.
    kept["GIT_DIR"] = str(folder.resolve())
    if url and (count := kept.get("GIT_CONFIG_COUNT") or "0").isdecimal():
        # Settings can depend on a remote's URL, which is not stored as it may hold a password.
        kept[f"GIT_CONFIG_KEY_{int(count)}"] = "remote.nightcrew-source.url"
        kept[f"GIT_CONFIG_VALUE_{int(count)}"] = url
        kept["GIT_CONFIG_COUNT"] = str(int(count) + 1)
    return kept | _ALWAYS


def private(git_dir: Path) -> dict[str, str]:
    """For nightcrew's own repositories, which behave the same on every machine."""
    return _ALWAYS | {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": "/dev/null",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_DIR": str(git_dir),
    }


def git(
    *args: str | bytes | Path,
    env: Mapping[str, str],
    cwd: Path,
    feed: bytes | IO[bytes] = b"",
    into: IO[bytes] | None = None,
    fine: tuple[int, ...] = (0,),
) -> bytes:
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    done = subprocess.run(
        [_program(), *settings, *args],
        env=env,
        cwd=cwd,
        input=feed if isinstance(feed, bytes) else None,
        stdin=None if isinstance(feed, bytes) else feed,
        stdout=into or subprocess.PIPE,
        stderr=subprocess.PIPE,
        # Ctrl-C at the terminal is for nightcrew, which lets git finish what it is writing.
        start_new_session=True,
    )
    if done.returncode not in fine:
        require_space(cwd)
        problem = done.stderr.decode(errors="replace").strip()
        raise GitError(f"git {os.fsdecode(args[0])} failed in {cwd}: {problem}")
    return done.stdout or b""


def names(output: bytes) -> list[str]:
    """The records of a command that was run with `-z`."""
    return [os.fsdecode(name) for name in output.split(b"\0") if name]


@cache
def _program() -> str:
    if found := shutil.which("git"):
        return found
    raise NightcrewError("git is not installed, or not on PATH. Install it and try again.")
