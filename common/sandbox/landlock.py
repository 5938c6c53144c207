"""The Landlock sandbox, for kernels and containers that allow no user namespaces."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from common.domain.mission.mission import SandboxSpec
from common.sandbox import launcher, socket_filter
from common.sandbox.base import Layout, Sandbox
from common.sandbox.launch import PYTHON_STARTUP, LauncherLayout
from common.sandbox.outcome import SandboxBroken
from common.sandbox.view import PathAccess, View
from common.sandbox.working_area import WorkingArea

# The first version cannot let a file move between folders, which builds and git depend on.
_OLDEST_ABI = 2

_SHARED_MEMORY = Path("/dev/shm")  # POSIX semaphores, and so Python's multiprocessing
_DEVICES = ("null", "zero", "full", "random", "urandom")
_MACHINE_FACTS = ("cpuinfo", "meminfo", "stat", "loadavg", "uptime", "version", "sys/vm")
_FIXED_RULES = (
    *(f"w/dev/{name}" for name in _DEVICES),
    *(f"r/proc/{name}" for name in _MACHINE_FACTS),
    f"r{PYTHON_STARTUP}",
    f"s{_SHARED_MEMORY}",
)


class Landlock(Sandbox):
    kind = "landlock"
    _left_open = (_SHARED_MEMORY,)

    def __init__(self, spec: SandboxSpec) -> None:
        if sys.platform != "linux" or os.uname().machine not in socket_filter.MACHINES:
            raise SandboxBroken("nightcrew supports Landlock on Linux for x86-64 and ARM64 only.")
        try:
            self._abi = launcher.landlock_abi()
        except OSError as error:
            raise SandboxBroken(f"The kernel offers no Landlock: {error.strerror}.") from error
        if self._abi < _OLDEST_ABI:
            raise SandboxBroken("The kernel's Landlock is too old.")
        super().__init__(spec)

    def _describe(self) -> list[str]:
        gaps = {
            launcher.ABI_TRUNCATE: "empty any file that you can write to",
            launcher.ABI_SIGNALS: "send signals to your other processes",
            launcher.ABI_UNIX_SOCKETS: "reach Unix sockets such as Docker's whenever the "
            "network is open",
        }
        return [
            "Commands run under Landlock.",
            "They can write to their worktree, to a private home and TMPDIR (not /tmp), and to "
            "/dev/shm, which they share with this machine.",
            "They can read the system (/usr, /etc, /opt) and the toolchains on PATH, but not the "
            "rest of your home, your checkout or nightcrew's state.",
            "They can read /proc (sandbox.proc), and so the command lines of this machine's "
            "processes, but not their environment or memory."
            if self.spec.proc
            else "They cannot read /proc. Chromium and Yarn 1 need sandbox.proc = true.",
            self._describe_network(),
            "The worktree is not at your checkout's path, so links into the checkout, such as "
            "npm workspaces, fail. Python's editable installs are led to the worktree.",
            "Landlock does not stop them from learning whether a file exists, or from changing "
            "the permissions and times of any file that you own.",
            *(f"On this kernel they can {gap}." for abi, gap in gaps.items() if self._abi < abi),
        ]

    def _describe_network(self) -> str:
        if self.spec.network:
            return "The network is open, services on this machine included."
        if self.spec.loopback:
            return (
                "They can listen on this machine's loopback, where its other programs can reach "
                "them, and connect to their own TCP listeners (sandbox.loopback). They have no "
                f"other network, {self._exception()}."
            )
        return (
            f"They have no network and no loopback, {self._exception()}. Tests that listen on a "
            "port need sandbox.loopback = true."
        )

    def _lay_out(self, place: WorkingArea, view: View) -> Layout:
        hidden = [path for path, access in view.access.items() if access is PathAccess.HIDDEN]
        rules = [*_FIXED_RULES, *(f"w{path}" for path in (place.worktree, place.home, place.temp))]
        rules += [f"landlock={self._abi}"]
        rules += ["loopback"] * self.spec.loopback + ["r/proc"] * self.spec.proc
        if self.spec.proc:
            # Chromium makes a socket in TMPDIR, and a socket's path has at most 107 bytes.
            rules.append(f"temp=/tmp/nightcrew-{os.urandom(8).hex()}")
        for path, access in view.access.items():
            if access is not PathAccess.HIDDEN:
                letter = "w" if access is PathAccess.WRITE else "r"
                rules += (letter + part for part in _without(str(path), [*map(str, hidden)]))
        launch = LauncherLayout(place, view, self._inherited, rules)
        # Java ignores TMPDIR, and /tmp is closed. A later option of the user's wins.
        java = (f'-Djava.io.tmpdir="{place.temp}"', self._inherited.get("JAVA_TOOL_OPTIONS"))
        launch.variables["JAVA_TOOL_OPTIONS"] = " ".join(filter(None, java))
        return launch


def _without(path: str, hidden: list[str]) -> Iterator[str]:
    """Landlock can only allow, so a folder with something hidden in it is allowed piecemeal."""
    if path in hidden or path in ("/proc", "/dev"):
        return
    below = [secret for secret in hidden if secret.startswith(path.rstrip("/") + "/")]
    if not below:
        yield path
        return
    with suppress(OSError), os.scandir(Path(path)) as entries:
        for entry in entries:
            if not entry.is_symlink():
                yield from _without(entry.path, below)
