"""Picks the strongest sandbox that really works on this machine."""

import asyncio
import os
import shlex
import socket
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common.base import programs
from common.base.errors import NightcrewError
from common.base.home import home
from common.domain.mission.mission import Least, SandboxSpec
from common.sandbox.base import Sandbox
from common.sandbox.bubblewrap import Bubblewrap
from common.sandbox.outcome import SandboxBroken
from common.sandbox.services import Service
from common.sandbox.unconfined import Unconfined
from common.sandbox.working_area import WorkingArea

_PROBE_SECONDS = 60

_FIXES = {
    "bubblewrap": "It needs Linux with user namespaces, which most containers and Ubuntu's "
    "AppArmor rules close. Allow them (on Ubuntu, load the profile bwrap-userns-restrict), "
    'or write kind = "auto" under [sandbox].',
    "landlock": "It needs Linux 5.19 or newer with landlock among its security modules. "
    'Use such a kernel, or write kind = "auto" under [sandbox].',
}


def choose(
    spec: SandboxSpec,
    say: Callable[[str], None],
    *,
    models: bool,
    services: bool = False,
    least: Least = "none",
    secrets: Mapping[str, Path] | None = None,
) -> Sandbox:
    """The sandbox that the mission asks for. `models` says whether a model writes commands.

    "auto" never falls below `least`. `secrets` are files, by the variable that names each, which
    the sandbox is proved to hide. With `services`, it is proved to let a command reach a service
    while the network is closed, and "auto" never falls to no sandbox.
    """
    if spec.kind == "none":
        if services:
            raise NightcrewError(
                'With sandbox.kind = "none", a program cannot be confined to the gateway. '
                "Remove that key, or worker.via."
            )
        return Unconfined(spec)
    causes, services = [], services or bool(spec.hosts)
    strong_enough = ("bubblewrap",) if least == "bubblewrap" else tuple(_FIXES)
    for kind in strong_enough if spec.kind == "auto" else (spec.kind,):
        try:
            sandbox = _bubblewrap(spec, say) if kind == "bubblewrap" else _landlock(spec)
            _probe(sandbox, secrets or {}, services)
        except SandboxBroken as error:
            causes.append(f"{kind}: {error}")
        else:
            if causes:
                say(f"Using Landlock, because bubblewrap does not work here.\n  {causes[0]}")
            return sandbox

    why = "".join(f"\n  {cause}" for cause in causes)
    if spec.kind != "auto":
        raise NightcrewError(f"The mission's sandbox does not work here.{why}\n{_FIXES[spec.kind]}")
    if least != "none":
        raise NightcrewError(
            f"This host cannot provide --least-sandbox {least}.{why}\n"
            f"{_FIXES[least].partition('. ')[0]}. Use a host that has that, or lower the option."
        )
    if services:
        what = "sandbox.hosts" if spec.hosts else "the gateway of worker.via"
        raise NightcrewError(
            f"No sandbox here can confine commands to {what}.{why}\n"
            "Use a host on which one of these works, or take that out of the mission."
        )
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


class _Unused(Service):
    """A service that is only there to be set up."""

    def variables(self, host: str, port: int) -> Mapping[str, str]:
        return {}

    async def serve(self, listener: socket.socket) -> None:
        listener.close()


def _probe(sandbox: Sandbox, secrets: Mapping[str, Path], services: bool) -> None:
    """Run a command the real way, on a thread because the caller may have a loop running."""
    peeks = (
        f"; if head -c 1 {shlex.quote(os.path.realpath(path))} 2>/dev/null | grep -q '';"
        f" then echo {name}; fi"
        for name, path in secrets.items()
    )
    command = ": > probe || exit" + "".join(peeks)
    with tempfile.TemporaryDirectory(prefix="probe-", dir=home()) as folder:
        place = WorkingArea(Path(folder, "worktree"), Path(folder, "scratch"))
        place.worktree.mkdir()
        with ThreadPoolExecutor(1) as thread:
            unused = [_Unused()] * services
            trial = sandbox.run(command, place, time_limit=_PROBE_SECONDS, services=unused)
            outcome = thread.submit(asyncio.run, trial).result()
    if not outcome.ok:
        raise SandboxBroken(f"A trial command failed: {outcome.output.strip() or outcome.code}")
    for name in secrets.keys() & outcome.output.split():
        raise NightcrewError(
            f"{name} names {secrets[name]}, which commands in the sandbox can read. Move it out of "
            "/etc, /opt, /usr, the toolchains and the paths under [sandbox], as to /run/secrets."
        )
