"""Runs one supervised process tree to its end, on the event loop.

The process that we start is a supervisor (bubblewrap or the launcher). It exits only when the
whole tree is dead, and kills the tree if we die. Its stdin is one end of a socket pair:

- The tree's first process writes a byte to it once the sandbox stands. No byte means that the
  sandbox failed. If the write fails we are gone, and the command must not start.
- If there is something to prepare, that process then waits for a line from us.
- The socket closes when the supervisor exits, whoever still holds the output pipes.
"""

import asyncio
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress

from common.base.errors import NightcrewError
from common.sandbox.excerpt import Excerpt
from common.sandbox.limits import LimitWatcher
from common.sandbox.outcome import Outcome, SandboxBroken

STDOUT_LIMIT = 64 * 1024 * 1024

_KILLED = 128 + signal.SIGKILL
_GRACE_SECONDS = 5.0
_SHORTEST_WAIT = 0.01
_CHUNK = 64 * 1024
_CHUNKS_IN_A_PIPE = 16  # at the largest size that an unprivileged process can ask for
_CREDENTIALS = struct.Struct("iII")

# What has to happen between the making of the sandbox and the command. It gets the first process.
Preparation = Callable[[int], Awaitable[None]]


async def supervise(
    argv: Sequence[str],
    env: Mapping[str, str],
    watch: LimitWatcher,
    prepare: Preparation | None,
    *,
    time_limit: Callable[[], float],
    keep_stdout: bool,
    kept: int,
) -> Outcome:
    """`time_limit` may grow while the command runs."""
    began = time.monotonic()
    output, stdout = Excerpt(kept), bytearray()
    timed_out, excess = False, ""

    with ExitStack() as resources:
        tree = _Tree(resources)

        def keep(chunk: bytes) -> None:
            if len(stdout) <= STDOUT_LIMIT:
                stdout.extend(chunk)
            if len(stdout) > STDOUT_LIMIT:
                tree.kill()

        tree.start(argv, env, output.add, keep if keep_stdout else None)
        watching = asyncio.create_task(tree.hold_to(watch))
        try:
            if prepare:
                async with asyncio.timeout(time_limit()):
                    await tree.release_after(prepare)
            await tree.ended_by(lambda: began + time_limit())
        except TimeoutError:
            timed_out = True
        finally:
            watching.cancel()
            code = await tree.reap()

    if watching.done() and not watching.cancelled():
        excess = watching.result()
        output.add(f"\nnightcrew killed this command: {excess}\n".encode())
    killed = timed_out or bool(excess)
    if not (tree.started or killed):
        cause = output.text().strip() or f"{argv[0]} exited with code {code}"
        raise SandboxBroken(f"The sandbox did not start: {cause}")
    if len(stdout) > STDOUT_LIMIT:
        raise NightcrewError(
            f"The command printed more than {STDOUT_LIMIT >> 20} MB. Make it print less."
        )
    seconds, code = time.monotonic() - began, _KILLED if killed else code
    return Outcome(code, output.text(), timed_out, seconds, bytes(stdout), *watch.gauge.usage)


class _Tree:
    def __init__(self, resources: ExitStack) -> None:
        self.started = False
        self._resources = resources
        self._loop = asyncio.get_running_loop()
        self._heard, self._closed = asyncio.Event(), asyncio.Event()
        self._sinks: dict[int, Callable[[bytes], None]] = {}
        self._leader: int | None = None

    def start(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        output: Callable[[bytes], None],
        stdout: Callable[[bytes], None] | None,
    ) -> None:
        with ExitStack() as theirs:
            self._control, stdin = socket.socketpair()
            self._resources.enter_context(self._control)
            theirs.enter_context(stdin)
            self._control.setblocking(False)
            if sys.platform == "linux":
                self._control.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            self._watch(self._control.fileno(), self._hear)
            stderr = self._pipe(output, theirs)
            self._supervisor = subprocess.Popen(
                argv,
                env=env,
                cwd="/",
                stdin=stdin.fileno(),
                stdout=self._pipe(stdout, theirs) if stdout else stderr,
                stderr=stderr,
                start_new_session=True,
            )

    async def release_after(self, prepare: Preparation) -> None:
        await self._heard.wait()
        if self._leader:
            await prepare(self._leader)
            with suppress(OSError):
                self._control.send(b"\n")
        elif self.started:
            raise SandboxBroken("The sandbox did not start: its first process cannot be found.")

    async def hold_to(self, watch: LimitWatcher) -> str:
        """Kill the tree once it is over a limit, and say which."""
        try:
            excess = await watch.excess(self._supervisor.pid)
        except Exception:
            self.kill()  # It must not go on unwatched.
            raise
        self.kill()
        return excess

    async def ended(self) -> None:
        await self._closed.wait()
        # A process closes its files a moment before it can be reaped.
        while self._supervisor.poll() is None:
            await asyncio.sleep(0.001)

    async def ended_by(self, deadline: Callable[[], float]) -> None:
        while (left := deadline() - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(max(left, _SHORTEST_WAIT)):
                    return await self.ended()
        raise TimeoutError

    def kill(self) -> None:
        """Kill the first process, not the supervisor, whose exit then proves the rest dead."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._hear()
        if leader := self._leader:
            self._leader = None
            _kill_group(leader)

    async def reap(self) -> int:
        """End the tree if it still runs, collect its last output, and return its exit code."""
        code = self._supervisor.poll()
        if code is None or code < 0:
            self.kill()
            try:
                await asyncio.wait_for(self.ended(), _GRACE_SECONDS)
            except TimeoutError:
                pass
            finally:
                if self._supervisor.poll() is None:
                    _kill_group(self._supervisor.pid)
            code = self._supervisor.poll()
        for pipe in self._sinks:
            for _ in range(_CHUNKS_IN_A_PIPE):
                if not self._read(pipe):
                    break
        return _KILLED if code is None else 128 - code if code < 0 else code

    def _pipe(self, sink: Callable[[bytes], None], theirs: ExitStack) -> int:
        reader, writer = os.pipe()
        self._resources.callback(os.close, reader)
        theirs.callback(os.close, writer)
        os.set_blocking(reader, False)
        self._sinks[reader] = sink
        self._watch(reader, lambda: self._read(reader))
        return writer

    def _watch(self, descriptor: int, ready: Callable[[], object]) -> None:
        self._loop.add_reader(descriptor, ready)
        self._resources.callback(self._loop.remove_reader, descriptor)

    def _read(self, pipe: int) -> bool:
        try:
            chunk = os.read(pipe, _CHUNK)
        except BlockingIOError:
            return False
        if chunk:
            self._sinks[pipe](chunk)
        else:
            self._loop.remove_reader(pipe)
        return bool(chunk)

    def _hear(self) -> None:
        try:
            data, notes, _, _ = self._control.recvmsg(64, socket.CMSG_SPACE(_CREDENTIALS.size))
        except BlockingIOError:
            return
        except ConnectionResetError:
            data = b""  # It died before it had read our line.
        self._heard.set()
        if not data:
            self._loop.remove_reader(self._control.fileno())
            self._closed.set()
        elif not self.started:
            self.started = True
            # The kernel names the sender by its id in our namespace, which it cannot know itself.
            for _, _, note in notes:
                sender = _CREDENTIALS.unpack(note)[0]
                self._leader = sender if sender > 1 and sender != os.getpid() else None


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
