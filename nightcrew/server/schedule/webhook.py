"""`POST /hooks/NAME`. An event is answered once it is in the schedule log, and runs in its turn."""

import asyncio
import time
from collections.abc import Mapping

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from common.base.errors import NightcrewError
from nightcrew.host import screen
from nightcrew.runs.schedules.schedule_log import ScheduleLog
from nightcrew.runs.schedules.schedule_state import TriggerEvent, WindowOpened
from nightcrew.server.http.guard import OpenRoute, refusal
from nightcrew.server.schedule import signatures
from nightcrew.server.schedule.served import Served, webhook_secret

# In base64 it must still fit one message on the bus.
MAX_BYTES = 512 * 1024
MOST_WAITING = 100
# GitHub and GitLab both give up after ten seconds.
ANSWER_SECONDS = 8.0


def route(missions: Mapping[str, Served], schedule_log: ScheduleLog) -> OpenRoute:
    async def receive(request: Request) -> Response:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                return await _receive(
                    request, missions.get(request.path_params["name"]), schedule_log
                )
        except (TimeoutError, ClientDisconnect, NightcrewError, OSError):
            return refusal(503, "The event may not have been stored. Send it again.")

    return OpenRoute("/hooks/{name}", receive, methods=["POST"])


async def _receive(request: Request, served: Served | None, schedule_log: ScheduleLog) -> Response:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            return refusal(413, f"An event may have {MAX_BYTES:,} bytes. Send less.")
    event = None
    if served and (variable := served.spec.webhook_secret_env):
        secret = webhook_secret(variable)
        event = signatures.verify(request.headers, bytes(body), secret, time.time())
    # The same answer for a mission that is not there, so that names cannot be guessed at.
    if not (served and event):
        return refusal(403, "The signature is missing, wrong or old, or no mission has this hook.")
    if request.headers.get("x-github-event") == "ping":
        return JSONResponse({"status": "pong"})
    return await _open(served.name, event, schedule_log)


async def _open(name: str, event: TriggerEvent, schedule_log: ScheduleLog) -> Response:
    page, key = schedule_log.schedules.pages[name], signatures.window_key(event)

    def is_known() -> bool:
        return page.knows(key, event)

    line = WindowOpened(name, key, time.time(), event=event)
    if await schedule_log.write(
        lambda: None if is_known() or len(page.open) >= MOST_WAITING else line
    ):
        screen.say(f"{name}: window {key} opens, for the event {event.id}.")
        return JSONResponse({"status": "accepted", "run": page.windows[key].run}, 202)
    if is_known():
        return JSONResponse({"status": "duplicate"})
    screen.say(f"Warning: {name}: the event {event.id} is refused, as {MOST_WAITING} are waiting.")
    return refusal(429, f"{MOST_WAITING} events are waiting. Send it again later.")
