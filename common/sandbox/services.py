"""Servers in this process that one command can reach, although its network is closed.

Each gets a listening socket of its own for as long as the command runs. The command connects to
that very socket, so no byte is relayed.
"""

import asyncio
import socket
import subprocess
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Protocol

from common.sandbox.outcome import Outcome, SandboxBroken
from common.sandbox.own_program import own_program
from common.sandbox.process import Preparation

# Above the ports that Linux hands out, and any that a test suite is likely to ask for.
_FIRST_PRIVATE_PORT = 61_701


class Service(Protocol):
    def variables(self, host: str, port: int) -> Mapping[str, str]:
        """What tells the command where the service is."""

    async def serve(self, listener: socket.socket) -> None:
        """Cancelled once the command is dead. An exception kills the command, and `run` raises it.

        Except in a private network, any process of this machine can connect too.
        """

    def waited(self) -> float:
        """For how long it has kept the command waiting. The time limit leaves that out."""
        return 0.0


class Listeners:
    """One command's. If its network is `private`, they are opened there once that exists."""

    def __init__(
        self, services: Sequence[Service], host: str, undo: ExitStack, *, private: bool
    ) -> None:
        self._services, self._undo, self._private = services, undo, private
        self._sockets = [
            undo.enter_context(socket.create_server((host, 0), backlog=socket.SOMAXCONN))
            for _ in (() if private else services)
        ]
        ports = [listener.getsockname()[1] for listener in self._sockets] or [
            _FIRST_PRIVATE_PORT + n for n in range(len(services))
        ]
        self.addresses = [f"{host}:{port}" for port in ports]
        self.variables = {
            name: value
            for service, port in zip(services, ports, strict=True)
            for name, value in service.variables(host, port).items()
        }

    def waited(self) -> float:
        return sum(service.waited() for service in self._services)

    async def serve_during(
        self, command: Callable[[Preparation | None], Awaitable[Outcome]]
    ) -> Outcome:
        if not self._services:
            return await command(None)
        serving: list[asyncio.Task[None]] = []

        def serve(listeners: list[socket.socket]) -> None:
            for service, listener in zip(self._services, listeners, strict=True):
                # Connections inherit this. Without it a short reply can wait for 40 ms.
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                serving.append(group.create_task(service.serve(listener)))

        async def open_inside(leader: int) -> None:
            serve(await self._open_in_network_of(leader))

        try:
            async with asyncio.TaskGroup() as group:
                if not self._private:
                    serve(self._sockets)
                outcome = await command(open_inside if self._private else None)
                for task in serving:
                    task.cancel()
        except BaseExceptionGroup as failures:
            first = failures.exceptions[0]
            raise first from first.__cause__
        return outcome

    async def _open_in_network_of(self, leader: int) -> list[socket.socket]:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            argv = [*own_program("namespace_listeners"), str(leader), *self.addresses]
            opener = await asyncio.create_subprocess_exec(
                *argv, env={}, stdin=theirs.fileno(), stderr=subprocess.PIPE
            )
            _, said = await opener.communicate()
            if opener.returncode:
                cause = said.decode(errors="replace").strip()
                raise SandboxBroken(
                    f"nightcrew cannot listen in the sandbox's network ({cause}). That needs a "
                    "bwrap that uses a user namespace, and is not setuid."
                )
            received = (socket.recv_fds(ours, 1, 1)[1][0] for _ in self.addresses)
            listeners = [self._undo.enter_context(socket.socket(fileno=fd)) for fd in received]
        for listener in listeners:
            listener.set_inheritable(False)
        return listeners
