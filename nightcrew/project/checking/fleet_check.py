"""`nightcrew check --nats`: one process of each role does its part of the check."""

import tempfile
from pathlib import Path
from typing import IO

import msgspec

from common.base.errors import NightcrewError
from common.base.text import some
from common.base.threads import blocking
from common.bus import request_reply, trial
from common.bus.connection import Bus, connect
from nightcrew.host import screen
from nightcrew.project import admission
from nightcrew.project.checking import role_trial
from nightcrew.project.checking.fleet_diagnosis import diagnose
from nightcrew.project.checking.gateway_notes import describe_gateway
from nightcrew.project.checking.model_trial import Estimate, state_ceiling
from nightcrew.project.checking.role_trial import Finished, Shown, Step
from nightcrew.project.project import Project

ROLES = ("planner", "worker", "judge")
PATIENCE_SECONDS = 20.0

_lines: msgspec.json.Decoder[Shown | Finished] = msgspec.json.Decoder(Shown | Finished)


async def check_on_fleet(project: Project, file: Path, nats: str, *, call_models: bool) -> None:
    async with connect(nats, patience=PATIENCE_SECONDS) as bus:
        await _require_roles(bus, project)
        project, refusal = await admission.enquire(bus, project, file)
        if refusal:
            raise NightcrewError(refusal)
        for notice in project.notices:
            screen.say(notice)
        mission, base, history = project.mission, project.run_spec.source.base, project.history
        screen.show(f"Mission {mission.name}: from {base[:10]} to {mission.branch}")
        if mission.uses_gateway:
            screen.show("\n  ".join(describe_gateway(mission)))
        with tempfile.TemporaryFile(buffering=0) as pack:
            await blocking(project.repository.pack, history.commits, pack, bare=history.bare)
            fleet = _Fleet(bus, project, pack)
            await fleet.do("judge", role_trial.TryCommands())
            tasks = (await fleet.do("planner", role_trial.TryCommands())).tasks
            if tasks and mission.worker[0].command:
                await fleet.do("worker", role_trial.TryCommands(tasks))
            # Last, so that nothing is paid for while a free check fails.
            if call_models:
                await fleet.call_models()
            elif mission.model_labels():
                screen.show("Models: not called. With --call-models, each role tries its own.")


async def _require_roles(bus: Bus, project: Project) -> None:
    missing = [r for r in ROLES if not await request_reply.enquire(bus, r, project.mission)]
    if missing:
        scaled = "" if missing == ["planner"] else " If KEDA has scaled it to zero, hold it at 1."
        raise NightcrewError(
            f"The bus at {bus.address} has no {' and no '.join(missing)}. "
            f"Start one with `nightcrew {missing[0]} --nats URL`.{scaled}"
        )


class _Fleet:
    def __init__(self, bus: Bus, project: Project, pack: IO[bytes]) -> None:
        self._bus, self._project, self._pack = bus, project, pack

    async def do(self, role: str, step: Step) -> Finished:
        ended: list[Finished] = []

        def heard(line: bytes) -> bool:
            if isinstance(said := _lines.decode(line), Shown):
                screen.show(said.text)
            else:
                ended.append(said)
            return bool(ended)

        with tempfile.TemporaryFile() as request:
            request.write(msgspec.json.encode(role_trial.Request(self._project.run_spec, step)))
            request.flush()
            await trial.request(self._bus, role, (request, self._pack), heard)
        if error := (finished := ended[0]).error:
            raise NightcrewError(f"{error}\n{diagnose(self._project, finished)}".rstrip())
        return finished

    async def call_models(self) -> None:
        keys = self._project.mission.model_labels()
        callers = [role for role in ROLES if any(key.startswith(role) for key in keys)]
        most = {role: (await self.do(role, role_trial.PriceModels())).most for role in callers}
        state_ceiling(self._project.mission, sum(most.values(), Estimate()))
        failed = []
        for role in callers:
            try:
                await self.do(role, role_trial.CallModels(most[role]))
            except NightcrewError as error:
                screen.show(f"  {error}")
                failed.append(role)
        if failed:
            raise NightcrewError(f"A model failed on the {some(failed)}. The cause is above.")
