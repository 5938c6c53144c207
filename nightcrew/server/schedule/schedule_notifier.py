"""Tells people what no run of a served mission does: lost windows, a broken file, a heartbeat."""

import asyncio
import time
from functools import partial

from common.domain.mission.mission import Channel, Occasion
from nightcrew.delivery.notify import channels
from nightcrew.delivery.notify.notice_sender import NoticeSender
from nightcrew.delivery.notify.notices import Notice
from nightcrew.host import screen
from nightcrew.host.folder import slug
from nightcrew.runs.schedules import times
from nightcrew.runs.schedules.schedule_state import Outcome, Told, Window
from nightcrew.server.schedule.outboxes import month_of, outbox_at
from nightcrew.server.schedule.schedule_handle import ScheduleHandle
from nightcrew.server.schedule.served import heartbeat_channel

# An editor may be caught in the middle of writing the file.
EDIT_SECONDS = 1.0


class ScheduleNotifier:
    def __init__(self, handle: ScheduleHandle) -> None:
        self._handle = handle
        self._reported: object = None
        # The untold notices that are on their way. None if no channel is to have one.
        self._posted: dict[str, NoticeSender | None] = {}
        self._couriers: dict[tuple[int, tuple[Channel, ...]], NoticeSender] = {}

    async def post(self) -> None:
        """Every server does this, so that none has to live for a notice to go out."""
        for key, line in list(self._handle.page.untold.items()):
            if key not in self._posted:
                run, what = f"{line.mission}-{line.key}", line.outcome.replace("_", " ")
                kind: Occasion = "budget" if line.outcome == "over_budget" else "end"
                notice = Notice(f"window-{key}", kind, run, f"{run}: {what}", line.detail, line.at)
                self._posted[key] = await self._hand_over(notice)

    async def sign_off(self) -> None:
        """A notice whose outbox has failed is posted again."""
        while first := next(iter(self._posted.items()), None):
            key, sender = first
            if sender is None or await sender.finish():
                await self._handle.write(partial(self._told, key))
            del self._posted[key]

    async def mind_file(self) -> None:
        served, name = self._handle.served, self._handle.name
        if (version := served.version) == self._reported:
            return
        await asyncio.sleep(EDIT_SECONDS)
        if version != served.version:
            return
        self._reported = version
        if served.fault:
            body = f"{served.fault}\nWindows open as before, and cannot run until it is mended."
            screen.warn(f"{name}: {body}")
            # Servers that have the same broken file send one notice between them.
            now, fault = time.time(), served.fault.replace(str(served.file), "")
            key = f"file-{times.stamp(now)[:8]}-{slug('', fault)[-8:]}"
            notice = Notice(key, "end", name, f"{name}: broken mission", body, now)
            if sender := await self._hand_over(notice):
                await sender.finish()

    async def beat(self, window: Window, outcome: Outcome) -> None:
        if variable := self._handle.served.spec.heartbeat_url_env:
            title = f"{window.run}: {outcome}"
            notice = Notice(f"heartbeat-{window.key}", "end", window.run, title, "", time.time())
            response = await channels.send(heartbeat_channel(variable), notice, slug(window.run))
            if not response.accepted:
                screen.warn(f"{window.mission}: the heartbeat failed: {response.detail}")

    def _told(self, key: str) -> Told | None:
        return Told(self._handle.name, key) if key in self._handle.page.untold else None

    async def _hand_over(self, notice: Notice) -> NoticeSender | None:
        handle, month = self._handle, month_of(notice.at)
        if not (routes := handle.served.mission.notify):
            return None
        if handle.served.spec.shadow:
            screen.say(f"In shadow mode. It would have sent “{notice.title}”.")
            return None
        if (sender := self._couriers.get((month, routes))) is None:
            sender = NoticeSender(outbox_at(handle.schedule_log.store, handle.name, month, routes))
            self._couriers = {(month, routes): sender}
        await sender.post([notice])
        return sender
