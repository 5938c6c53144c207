"""Has a child process do a window that this server has claimed."""

import asyncio
import os

import msgspec

from common.base import files
from common.base.home import home
from common.base.masking import known_secrets
from nightcrew.host import own_command, screen
from nightcrew.host.child import Child, how
from nightcrew.host.folder import slug
from nightcrew.runs.schedules.schedule_state import Window
from nightcrew.server.schedule.schedule_handle import ScheduleHandle
from nightcrew.server.schedule.window_request import WindowRequest, WindowResult

LOOK_SECONDS = 0.05
STOP_SECONDS = 20.0
STARTS = 3


async def delegate(handle: ScheduleHandle, window: Window, nats: str | None) -> WindowResult | None:
    """None if another server has taken the window, having found this one silent."""
    (folder := home() / "schedules/logs").mkdir(parents=True, exist_ok=True)
    path = folder / f"{slug(window.run)}.{handle.me}.order"
    answer = path.with_suffix(".result")
    order = WindowRequest(
        *(bytes(handle.served.file), os.getcwdb(), handle.name, window.run),
        *(window.ceiling, window.event, window.reopened, nats),
        fingerprint=window.fingerprint if window.unedited else "",
    )
    for stale in folder.glob(f"{slug(window.run)}.*.order"):
        stale.unlink(missing_ok=True)
    try:
        for _ in range(STARTS):
            files.replace_with(path, msgspec.json.encode(order))
            child = Child(
                [*own_command.COMMAND, "serve", "--order", path],
                folder / f"{slug(window.run)}.log",
                env={**os.environ, "NIGHTCREW_HOME": str(home())},
            )
            try:
                while (code := child.poll()) is None:
                    if window.holder != handle.me:
                        return None
                    await asyncio.sleep(LOOK_SECONDS)
            finally:
                await child.stop(STOP_SECONDS)
            if answer.exists():
                return msgspec.json.decode(answer.read_bytes(), type=WindowResult)
            screen.say(f"{handle.name}: the process of {window.key} ended ({how(code)}).")
        words = known_secrets().mask(child.last_words())
        return WindowResult("could_not_run", f"Its process died {STARTS} times:\n{words}")
    finally:
        path.unlink(missing_ok=True)
        answer.unlink(missing_ok=True)
