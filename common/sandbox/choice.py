"""Picks the strongest sandbox that really works on this machine."""

import asyncio
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import programs
from common.errors import NightcrewError
from common.home import home
from common.mission import SandboxSpec
from common.sandbox.base import Sandbox
from common.sandbox.bubblewrap import Bubblewrap
from common.sandbox.outcome import SandboxBroken
from common.sandbox.place import Place
from common.sandbox.unconfined import Unconfined

_PROBE_SECONDS = 60

_FIXES = {
    "bubblewrap": "It needs Linux with user namespaces, which most containers and Ubuntu's "
    'AppArmor rules close. Allow them, or write kind = "auto" under [sandbox].',
    "landlock": "It needs Linux 5.19 or newer with landlock among its security modules. "
    'Use such a kernel, or write kind = "auto" under [sandbox].',
}


def choose(spec: SandboxSpec, say: Callable[[str], None], *, models: bool) -> Sandbox:
    """The sandbox that the mission asks for. `models` says whether a model writes commands."""
    if spec.kind == "none":
        return Unconfined(spec)
    causes = []
    for kind in _FIXES if spec.kind == "auto" else (spec.kind,):
        try:
            sandbox = _bubblewrap(spec, say) if kind == "bubblewrap" else _landlock(spec)
            _probe(sandbox)
        except SandboxBroken as error:
            causes.append(f"{kind}: {error}")
        else:
            if causes:
                say(f"Using Landlock, because bubblewrap does not work here.\n  {causes[0]}")
            return sandbox

    why = "".join(f"\n  {cause}" for cause in causes)
    if spec.kind != "auto":
        raise NightcrewError(f"The mission's sandbox does not work here.{why}\n{_FIXES[spec.kind]}")
    if models:
        raise NightcrewError(
            f"No sandbox works here, and this mission runs commands that a model writes.{why}\n"
            'To run them with all of your own access, write kind = "none" under [sandbox].'
        )
    say(f"No sandbox works here, so the mission's commands run with all of your own access.{why}")
    return Unconfined(spec)


def _bubblewrap(spec: SandboxSpec, say: Callable[[str], None]) -> Sandbox:
    if sys.platform != "linux":
        raise SandboxBroken("It exists only for Linux.")
    try:
        program = programs.bubblewrap(say)
    except NightcrewError as error:
        raise SandboxBroken(str(error)) from error
    return Bubblewrap(spec, program)


def _landlock(spec: SandboxSpec) -> Sandbox:
    # Imported on first use, since most runs never need ctypes.
    from common.sandbox.landlock import Landlock

    return Landlock(spec)


def _probe(sandbox: Sandbox) -> None:
    """Run a command the real way, on a thread because the caller may have a loop running."""
    with tempfile.TemporaryDirectory(prefix="probe-", dir=home()) as folder:
        place = Place(Path(folder, "worktree"), Path(folder, "scratch"))
        place.worktree.mkdir()
        with ThreadPoolExecutor(1) as thread:
            trial = sandbox.run(": > probe", place, time_limit=_PROBE_SECONDS)
            outcome = thread.submit(asyncio.run, trial).result()
    if not outcome.ok:
        raise SandboxBroken(f"A trial command failed: {outcome.output.strip() or outcome.code}")
