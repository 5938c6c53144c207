"""A process that cannot outlive this one, even if this one gets `kill -9`."""

import asyncio
import ctypes
import json
import os
import signal
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
# Without Linux's help, a shell in the child's process group waits for our end of a pipe to close.
_WATCHDOG = ("/bin/sh", "-c", 'exec 9<&0; { read _ <&9; kill -9 0; } & exec "$@"', "sh")
_POLL_SECONDS = 0.02


class Process(ABC):
    pid: int
    log: Path

    @abstractmethod
    def poll(self) -> int | None: ...

    async def wait(self, pause: float = _POLL_SECONDS) -> int:
        while (code := self.poll()) is None:
            await asyncio.sleep(pause)
        return code

    async def stop(self, seconds: float) -> None:
        try:
            self._send(signal.SIGTERM)
            self._send(signal.SIGCONT)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wait(0.005), seconds)
        finally:
            self._send(signal.SIGKILL)
            self._reap()

    def last_words(self) -> str:
        with self.log.open("rb") as file:
            file.seek(max(0, self.log.stat().st_size - 32_000))
            lines = file.read().decode(errors="replace").splitlines()[-8:]
        return "\n".join("\n".join(map(_in_words, lines))[-2000:].splitlines()[-8:])

    def _send(self, number: int) -> None:
        # Until it is reaped, its id cannot pass to another process.
        if self.poll() is None:
            os.kill(self.pid, number)

    @abstractmethod
    def _reap(self) -> None:
        """Wait for the end of a process that has been killed."""


class Child(Process):
    def __init__(
        self,
        argv: Sequence[str | Path],
        log: Path,
        *,
        env: Mapping[str, str] | None = None,
        keep: Sequence[int] = (),
        tied: bool = True,
        linux: bool = sys.platform == "linux",
    ) -> None:
        """Call this from the main thread: Linux ties the child to the thread that made it.

        A child that is not `tied` must notice by itself that this process has gone.
        """
        self.log, watchdog = log, tied and not linux
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [*_WATCHDOG, *argv] if watchdog else argv,
                stdin=subprocess.PIPE if watchdog else subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env=env,
                pass_fds=keep,
                start_new_session=True,
                preexec_fn=die_with(os.getpid()) if tied and linux else None,
            )
        self.pid = self._process.pid

    def poll(self) -> int | None:
        code = self._process.poll()
        if code is not None and self._process.stdin:
            self._process.stdin.close()
        return code

    def _reap(self) -> None:
        self._process.wait()
        self.poll()


def _in_words(line: str) -> str:
    """A role logs JSON, and the bus plain text."""
    try:
        fields = json.loads(line)
        return f"{fields['message']}\n{fields.get('traceback', '')}".rstrip()
    except (ValueError, TypeError, KeyError):
        return line


def how(code: int) -> str:
    return f"signal {-code}" if code < 0 else f"exit code {code}"


def die_with(parent: int) -> Callable[[], None]:
    # Looked up before the fork, so that the child takes no lock that another thread might hold.
    prctl = ctypes.CDLL(None).prctl

    def tie() -> None:
        prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)

    return tie
