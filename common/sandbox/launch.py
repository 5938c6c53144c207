"""Lays out a place for the launcher, which has no mounts: the worktree stays at its own path."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from common.sandbox.fixture import Fixture
from common.sandbox.own_program import own_program
from common.sandbox.view import PathAccess, View
from common.sandbox.working_area import WorkingArea

PYTHON_STARTUP = Path(__file__).resolve().with_name("startup")


class LauncherLayout:
    def __init__(
        self, place: WorkingArea, view: View, inherited: Mapping[str, str], rules: Sequence[str]
    ) -> None:
        self._start = [*own_program("launcher"), str(place.worktree), *rules]
        inside = _shown_in_checkout(place, view)
        self._links = [
            Fixture(str(place.worktree), path.parts, "link", str(target))
            for path, target in inside.items()
        ]
        entries = (_redirect(entry, place, view) for entry in inherited["PATH"].split(os.pathsep))
        self.variables = {"TMPDIR": str(place.temp), "PATH": os.pathsep.join(entries)}
        if place.checkout:
            modules = filter(None, (str(PYTHON_STARTUP), inherited.get("PYTHONPATH")))
            self.variables |= {
                "PYTHONPATH": os.pathsep.join(modules),
                "NIGHTCREW_CHECKOUT": str(place.checkout),
                "NIGHTCREW_WORKTREE": str(place.worktree),
            }

    def enter(self, network: bool, services: Sequence[str], undo: ExitStack) -> list[str]:
        # The links go again after each command: a pattern such as `.venv/` does not ignore one.
        for link in self._links:
            link.lend(undo)
        closed = ["offline", *(f"service={address}" for address in services)]
        return [*self._start, *(() if network else closed), "--"]


def _shown_in_checkout(place: WorkingArea, view: View) -> dict[Path, Path]:
    """What is carried or installed in the checkout, by its path relative to it."""
    checkout = place.checkout
    shown = [path for path, access in view.access.items() if access is not PathAccess.HIDDEN]
    return {
        path.relative_to(checkout): path
        for path in sorted((*shown, *view.links))
        if checkout and checkout in path.parents and not view.shows(path.parent)
    }


def _redirect(entry: str, place: WorkingArea, view: View) -> str:
    """A folder of the repository's own scripts on PATH means the worktree's copy."""
    real = Path(os.path.realpath(entry))
    if not (os.path.isabs(entry) and place.checkout and real.is_relative_to(place.checkout)):
        return entry
    return entry if view.shows(real) else str(place.worktree / real.relative_to(place.checkout))
