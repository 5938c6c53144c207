"""Finds the files that a command asked for, which this host has and its sandbox does not show."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from common.base.home import home
from common.base.text import one_line, some, uncoloured
from common.domain.mission.scope import within
from common.sandbox import toolchains
from common.sandbox.base import Sandbox
from common.sandbox.working_area import WorkingArea

_MOST_NAMES = 300
_LONGEST_LINE = 2000
_COMPLAINT = re.compile(
    r"no such file|not found|not exist|n't exist|ENOENT|EACCES|permission denied|NoSuchFile"
    r"|FileNotFound|no files found|missing|(cannot|can't|could not|couldn't|unable to|failed to) "
    r"(find|open|read|load|access|stat|resolve|import|locate)",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|`([^`\n]+)`""")
_WORD = re.compile(r"""(?:\\ |\$\{HOME\}|[^\s'"`;|&<>()\[\]{},=:])+""")
_WRITTEN_TO = re.compile(r">\s*\S+")
_HOME = re.compile(r"(~|\$HOME|\$\{HOME\})(?=/)")
_SCRIPT = re.compile(r"\.(py|[cm]?[jt]s|sh|rb|pl)$")
# No output of a command may talk the user into showing these.
_CREDENTIALS = re.compile(
    r"/\.(ssh|gnupg|aws|azure|kube|docker|netrc|npmrc|pypirc|git-credentials|config/(gh|gcloud))"
    r"(/|$)|/docker\.sock$|^/(proc|sys|dev|etc|run/secrets)(/|$)"
)


class Unseen(NamedTuple):
    """Real paths outside the checkout, and relative ones inside it."""

    hidden: list[Path]
    # Named through `~` or `..`, which lead elsewhere in the sandbox.
    misnamed: list[Path]
    uncommitted: list[str]


def explain(sandbox: Sandbox, place: WorkingArea, found: Unseen) -> str:
    """What a command could not see and the line that shows it, with no full stop, or ""."""
    hidden, misnamed, uncommitted = found
    sentences = []
    if hidden:
        shown = (*sandbox.spec.read, *(str(_to_show(path, place)) for path in hidden))
        sentences.append(
            f"The sandbox hides {_listed(hidden)}, which sandbox.read can show: "
            + line_to_add("sandbox", "read", shown)
        )
    if misnamed:
        sentences.append(
            f"Name {_listed(misnamed)} by the full path, since a command has a home and a "
            "worktree of its own"
        )
    if uncommitted:
        sentences.append(
            f"Worktrees lack {_listed(uncommitted)}, which git does not track. Commit that, or "
            + line_to_add("repo", "carry", (*place.carry, *uncommitted))
        )
    return ". ".join(sentences)


def line_to_add(table: str, key: str, value: str | bool | Iterable[str]) -> str:
    plain = value if isinstance(value, str | bool) else list(dict.fromkeys(value))
    return f"under [{table}], write `{key} = {json.dumps(plain, ensure_ascii=False)}`"


def unseen(sandbox: Sandbox, place: WorkingArea, command: str, output: str) -> Unseen:
    lines = (line[:_LONGEST_LINE] for line in uncoloured(output).splitlines())
    texts = (_WRITTEN_TO.sub("", command), *filter(_COMPLAINT.search, lines))
    names = dict.fromkeys(islice((name for text in texts for name in _names(text)), 10_000))
    paths = [name for name in names if "/" in name or "." in name][:_MOST_NAMES]
    checkout = place.checkout and Path(os.path.realpath(place.checkout))
    found = Unseen([], [], [])
    for name in paths:
        meant, leads_elsewhere = _meant(name, sandbox, place)
        if not (meant and os.path.exists(meant)):
            continue
        if checkout and _leaves_by_a_link(meant, checkout, place):
            meant = Path(os.path.realpath(meant))
        elif checkout and meant.is_relative_to(checkout):
            inner = str(meant.relative_to(checkout))
            if not (
                within(inner, (*place.carry, ".git")) or os.path.lexists(place.worktree / inner)
            ):
                found.uncommitted.append(inner)
            continue
        real = Path(os.path.realpath(meant))
        private = real.is_relative_to(home()) or any(
            _CREDENTIALS.search(str(p)) for p in (meant, real)
        )
        if private or toolchains.is_mixed(real) or (checkout and checkout.is_relative_to(real)):
            continue
        if sandbox.hides(real, place):
            found.hidden.append(meant)
        if leads_elsewhere:
            found.misnamed.append(meant)
    return Unseen(*(list(dict.fromkeys(each)) for each in found))  # type: ignore[arg-type]


def _leaves_by_a_link(path: Path, checkout: Path, place: WorkingArea) -> bool:
    """Whether a link that the worktree has too leads this path out of the checkout."""
    if not path.is_relative_to(checkout) or Path(os.path.realpath(path)).is_relative_to(checkout):
        return False
    inner = path.relative_to(checkout)
    return any(os.path.islink(place.worktree / part) for part in (inner, *inner.parents))


def _names(text: str) -> Iterator[str]:
    for quoted in _QUOTED.finditer(text):
        yield quoted[0][1:-1]
    for word in _WORD.findall(re.sub(r"file://|\w+://\S+", " ", text)):
        yield word.replace("\\ ", " ").rstrip(".")


def _meant(name: str, sandbox: Sandbox, place: WorkingArea) -> tuple[Path | None, bool]:
    """What the name leads to when the user types it, and whether it leads elsewhere in here."""
    if not name.isprintable():
        return None, False
    user = next(iter(toolchains.user_homes()), None)
    if start := _HOME.match(name):
        return user and Path(os.path.normpath(f"{user}{name[start.end() :]}")), True
    path, own_home = Path(name), os.path.realpath(place.home)
    if path.is_relative_to(own_home):
        return user and Path(os.path.normpath(user / path.relative_to(own_home))), True
    if path.is_relative_to(worktree := os.path.realpath(place.worktree)):
        path = path.relative_to(worktree)
    if path.is_absolute():
        return Path(os.path.normpath(path)), False
    checkout = place.checkout and os.path.realpath(place.checkout)
    return Path(os.path.normpath(checkout / path)) if checkout else None, not sandbox.mounts


def _to_show(path: Path, place: WorkingArea) -> Path:
    """A script may import its neighbours, so it gets its folder, unless that holds much else."""
    folder = path.parent
    around = (home(), place.checkout or home())
    broad = toolchains.is_mixed(folder) or any(each.is_relative_to(folder) for each in around)
    return folder if _SCRIPT.search(path.name) and not broad else path


def _listed(paths: Iterable[Path | str]) -> str:
    return some([one_line(str(path), 4096) for path in paths])
