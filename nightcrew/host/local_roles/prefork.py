"""Role processes that are forked from `run`, so that they need not load the same code again.

They are forked before there is a thread, an event loop or an open file to inherit, and wait for
their arguments. A role that is started a second time is an ordinary `Child`.
"""

import ctypes
import gc
import importlib
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from nightcrew.host.child import Process, die_with

_waiting: dict[str, "PreforkedRole"] = {}


class PreforkedRole(Process):
    def __init__(self, pid: int, go_pipe: int) -> None:
        self.pid, self._go_pipe = pid, go_pipe
        self._code: int | None = None

    def begin(self, options: Sequence[str], log: Path, env: Mapping[str, str]) -> None:
        self.log = log
        log.touch()
        # If it has died meanwhile, `poll` says so.
        with suppress(BrokenPipeError), open(self._go_pipe, "w") as go_pipe:
            json.dump([options, str(log), env], go_pipe)

    def poll(self) -> int | None:
        return self._collect(os.WNOHANG)

    def _reap(self) -> None:
        self._collect(0)

    def _collect(self, flags: int) -> int | None:
        if self._code is None:
            ended, status = os.waitpid(self.pid, flags)
            self._code = os.waitstatus_to_exitcode(status) if ended else None
        return self._code


def take(role: str) -> PreforkedRole | None:
    return _waiting.pop(role, None)


def prepare(roles: Sequence[str], command_line: Callable[[list[str]], int]) -> None:
    """Each fork calls `command_line` with its arguments, and never returns from here."""
    if sys.platform != "linux":
        return
    tie = die_with(os.getpid())
    gc.freeze()  # A search for garbage would write to the shared pages, and so copy them.
    for role in roles:
        heard, go_pipe = os.pipe()
        try:
            pid = os.fork()
        except OSError:
            os.close(go_pipe)  # Starting the role the usual way will say what is short.
        else:
            if not pid:
                sys.exit(command_line(_await_start(role, heard, tie)))
            _waiting[role] = PreforkedRole(pid, go_pipe)
        os.close(heard)


def _await_start(role: str, heard: int, tie: Callable[[], None]) -> list[str]:
    """Become what `Child` would have started. If the run needs no roles, end without a word."""
    try:
        os.setsid()
        tie()
        _rename("nightcrew", role)
        _redirect(os.devnull, os.O_RDWR, 0, 1, 2)
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, heard}:
            with suppress(OSError):
                os.close(descriptor)
        importlib.import_module(f"{role}.role")
        with open(heard) as go_pipe:
            options, log, env = json.load(go_pipe)
        _redirect(log, os.O_WRONLY | os.O_APPEND, 1, 2)
        os.chdir(os.path.dirname(log))
    except BaseException:
        os._exit(1)
    os.environ.update(env)
    sys.argv[1:] = [role, *options]
    return sys.argv[1:]


def _redirect(path: str, flags: int, *descriptors: int) -> None:
    opened = os.open(path, flags)
    for descriptor in descriptors:
        os.dup2(opened, descriptor)
    if opened not in descriptors:
        os.close(opened)


def _rename(*words: str) -> None:
    """For `ps`, which would show four times `nightcrew run`. See proc_pid_stat(5)."""
    fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
    start, end = map(int, fields[45:47])
    if room := end - start:
        title = "\0".join(words).encode()[: room - 1]
        ctypes.memmove(start, title.ljust(room, b"\0"), room)
