"""The planner, worker and judge processes of a local run. Any that dies is started again."""

import asyncio
import os
import time

from common.base.background import race
from common.base.errors import NightcrewError
from common.base.files import require_space
from common.base.home import home
from common.bus.connection import TOKEN_VARIABLE, Bus
from common.bus.log import Log, awake
from common.domain.protocol.events import HolderLost
from common.runtime.jobs import process_context
from common.runtime.workspaces import worktree_root
from nightcrew.host import own_command, screen
from nightcrew.host.child import Child, Process, how
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_bus.server import MAX_FALSE_STARTS, WATCH_SECONDS, Server
from nightcrew.host.local_roles import meter_files, prefork

ROLES = ("planner", "judge", "worker")
# Short, since a person is waiting for Ctrl-C to take effect.
DRAIN_SECONDS = 3.0
FALSE_START_SECONDS = 10.0
USELESS_SECONDS = 20.0
# Agents mostly wait. A judge with no model computes, so more of them would only crowd the cores.
MOST_CHECKS = 32
# With no `judge.parallel`, as many of these are used as the host has room for.
GATE_SLOTS = 8


class Supervisor:
    def __init__(
        self,
        folder: RunFolder,
        server: Server,
        bus: Bus,
        workers: int,
        reviewed: bool = True,
        metered: bool = False,
        parallel: int | None = None,
    ) -> None:
        self._metered, self._gate_slots = metered, parallel or GATE_SLOTS
        self._folder, self._server, self._bus = folder, server, bus
        judges = workers if reviewed else min(workers, max(MOST_CHECKS, os.cpu_count() or 1))
        self._slots = {"planner": workers, "worker": workers, "judge": judges}
        self._children: dict[str, Process] = {}

    async def keep_running(self) -> None:
        """Never returns. Raises if something cannot be kept running."""
        restarter = asyncio.shield(self._server.restarter)
        await race(restarter, self._mind_disk(), self._mind_bus(), *map(self._keep, ROLES))

    async def dismiss(self) -> None:
        """The planner goes last, so that it records the jobs that the others hand back."""
        try:
            for roles in (("worker", "judge"), ("planner",)):
                leaving = [self._children[role] for role in roles if role in self._children]
                await asyncio.gather(*(child.stop(DRAIN_SECONDS + 5) for child in leaving))
        finally:
            await asyncio.gather(*(child.stop(0) for child in self._children.values()))
            worktree_root.sweep()

    async def _keep(self, role: str) -> None:
        false_starts = 0
        while True:
            began = time.monotonic()
            child = self._children[role] = self._start(role)
            code = await child.wait(WATCH_SECONDS)
            meter_files.clear(self._folder, role)
            by_itself = code > 0 and time.monotonic() - began < FALSE_START_SECONDS
            false_starts = false_starts + 1 if by_itself else 0
            if false_starts >= MAX_FALSE_STARTS:
                raise NightcrewError(f"The {role} keeps failing to start:\n{child.last_words()}")
            screen.say(f"The {role} process ended ({how(code)}). Starting another.")
            for run in await awake(self._bus):
                lost = HolderLost(process_context.holder_name(role, child.pid))
                await Log(self._bus, run).report(lost)

    async def _mind_disk(self) -> None:
        while True:
            require_space(home())
            await asyncio.sleep(WATCH_SECONDS)

    async def _mind_bus(self) -> None:
        """A server that is alive but useless is ended, so that it is replaced like any other."""
        while True:
            began = time.monotonic()
            while not await self._bus.works():
                if time.monotonic() - began > USELESS_SECONDS:
                    await self._server.child.stop(0)
                    break
                await asyncio.sleep(1)
            await asyncio.sleep(2)

    def _start(self, role: str) -> Process:
        address = self._server.address
        options = [
            "--nats",
            address.url,
            "--slots",
            str(self._slots[role]),
            "--drain",
            str(DRAIN_SECONDS),
        ]
        if role == "judge":
            options += ["--gate-slots", str(self._gate_slots)]
        if self._metered:
            options += ["--meters-file", str(meter_files.path(self._folder, role))]
        # The folder is no longer the user's, so a relative home would name another place.
        env = {**os.environ, TOKEN_VARIABLE: address.token, "NIGHTCREW_HOME": str(home())}
        log = self._folder.path / f"logs/{role}.log"
        if ready := prefork.take(role):
            ready.begin(options, log, env)
            return ready
        return Child([*own_command.COMMAND, role, *options], log, env=env)
