"""A mission file under `serve`: its last good version, and what is wrong with a later one."""

import os
import time
from pathlib import Path

from common.base.errors import NightcrewError
from common.domain.mission.mission import Channel, Mission
from common.domain.mission.schedule import ScheduleSpec
from nightcrew.delivery.forge.target import target_of
from nightcrew.delivery.notify.channels import address
from nightcrew.delivery.notify.requirements import require_channels
from nightcrew.project.inputs import mission_file, text_file
from nightcrew.project.project import nearest, remote_of, repository_of

SHORTEST_SECRET = 16


def require_schedule(file: Path, mission: Mission, name: str | None = None) -> ScheduleSpec:
    """`name` is the one that the mission has been served under."""
    if mission.schedule is None:
        raise NightcrewError(
            f'{file} does not say when to run. Add [schedule], and below it cron = "0 2 * * *".'
        )
    if name not in (None, mission.name):
        raise NightcrewError(
            f"{file} is served as {name}, and is now named {mission.name}. Restart "
            "`nightcrew serve` to serve it as a new mission."
        )
    return mission.schedule


def webhook_secret(variable: str) -> str:
    if len(secret := os.environ.get(variable, "").strip()) < SHORTEST_SECRET:
        raise NightcrewError(
            f"schedule.webhook_secret_env names {variable}, which holds no secret of at least "
            f"{SHORTEST_SECRET} characters. Export one, as from `openssl rand -hex 32`."
        )
    return secret


def heartbeat_channel(variable: str) -> Channel:
    try:
        address(channel := Channel(kind="webhook", url_env=variable))
    except NightcrewError:
        raise NightcrewError(
            f"schedule.heartbeat_url_env names {variable}, which holds no http(s) URL. Export one."
        ) from None
    return channel


class Served:
    def __init__(self, file: Path, *, fleet: bool) -> None:
        # Links stay as they are, since a deployment swaps what they point to.
        self.file, self._fleet = nearest(file).absolute(), fleet
        self.version, self.read_at = text_file.stamp(self.file), time.time()
        self.mission, self.spec = self._load(None)
        self.name = self.mission.name
        self.fault: str | None = None

    def refresh(self) -> None:
        if (version := text_file.stamp(self.file)) != self.version:
            self.version, self.read_at = version, time.time()
            try:
                (self.mission, self.spec), self.fault = self._load(self.name), None
            except (NightcrewError, OSError) as error:
                self.fault = str(error)

    def _load(self, name: str | None) -> tuple[Mission, ScheduleSpec]:
        mission = mission_file.load(self.file, fleet=self._fleet)
        spec = require_schedule(self.file, mission, name)
        if not spec.shadow:
            require_channels(mission)
            if mission.pull_request and not mission.is_campaign:
                url = remote_of(self.file, mission) or repository_of(self.file, mission).push_url(
                    "origin"
                )
                target_of(mission.pull_request, url or "").token()
        if spec.webhook_secret_env:
            webhook_secret(spec.webhook_secret_env)
        if spec.heartbeat_url_env:
            heartbeat_channel(spec.heartbeat_url_env)
        return mission, spec
