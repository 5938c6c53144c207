"""Serves one mission: opens its windows, has a child do those it claims, and tells of trouble."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable

import msgspec

from common import files
from common.errors import NightcrewError
from common.git.remote import Remote
from common.home import home
from common.masking import known_secrets
from common.mission import seconds
from common.text import clip, one_line
from common.threads import blocking
from nightcrew import itself
from nightcrew.local.child import Child, how
from nightcrew.local.folder import slug
from nightcrew.notify import channels
from nightcrew.notify.notices import BODY_BYTES, Notice
from nightcrew.project import remote_of, repository_of
from nightcrew.schedule import decide, times
from nightcrew.schedule.book import WELL, Claimed, Line, Opened, Settled, Told, Window
from nightcrew.schedule.clerk import Clerk
from nightcrew.schedule.order import Order, Result
from nightcrew.schedule.served import Served, heartbeat_channel
from nightcrew.schedule.venue import outbox_at
from nightcrew.views import screen

LOOK_SECONDS = 0.25
RECOVER_SECONDS = 5.0
# An editor may be caught in the middle of writing the file.
EDIT_SECONDS = 1.0
STOP_SECONDS = 20.0
STARTS = 3


class Keeper:
    def __init__(self, served: Served, clerk: Clerk, nats: str | None) -> None:
        self._served, self._clerk, self._nats = served, clerk, nats
        self._name, self._me = served.name, clerk.venue.me
        self._page = clerk.book.pages[served.name]
        self._polled = -float("inf")
        self._reported: object = None

    async def keep(self) -> None:
        """Never returns. Each duty has its own task, so a slow one delays no window."""
        duties = (self._turn, self._take_over, self._work, self._poll, self._tell, self._mind_file)
        async with asyncio.TaskGroup() as group:
            for duty in duties:
                group.create_task(self._repeat(duty))

    async def _repeat(self, duty: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await duty()
            except (NightcrewError, OSError) as error:
                screen.say(f"Warning: {self._name}: {error}")
                await asyncio.sleep(RECOVER_SECONDS)
            await asyncio.sleep(LOOK_SECONDS)

    async def _write(self, choose: Callable[[], Line | None]) -> bool:
        match line := await self._clerk.write(choose):
            case Opened():
                screen.say(f"{self._name}: window {line.key} opens.")
            case Claimed():
                screen.say(f"{self._name}: window {line.key} runs here.")
            case Settled():
                screen.say(f"{self._name}: window {line.key}: {line.outcome}. {line.detail}")
            case _:
                pass
        return line is not None

    async def _turn(self, dead: str | None = None) -> None:
        self._served.refresh()
        book, served = self._clerk.book, self._served
        while await self._write(
            lambda: decide.decide(book, served.mission, time.time(), self._me, dead, served.read_at)
        ):
            pass

    async def _take_over(self) -> None:
        holder = (running := self._page.running) and running.holder
        if holder and holder != self._me and not await self._clerk.venue.is_alive(holder):
            await self._turn(dead=holder)

    async def _work(self) -> None:
        if (window := self._page.running) is None or window.holder != self._me:
            return
        if (result := await self._delegate(window)) is None:
            return
        if result.outcome in WELL and result.heard:
            await self._beat(window, result)
        detail = clip(result.detail, BODY_BYTES)
        line = Settled(self._name, window.key, time.time(), result.outcome, detail, result.spent)
        await self._write(lambda: line if window.holder == self._me else None)

    async def _delegate(self, window: Window) -> Result | None:
        """None if another server has taken the window, having found this one silent."""
        (folder := home() / "schedules/logs").mkdir(parents=True, exist_ok=True)
        path = folder / f"{slug(window.run)}.{self._me}.order"
        answer = path.with_suffix(".result")
        order = Order(
            *(bytes(self._served.file), os.getcwdb(), self._name, window.run),
            *(window.ceiling, window.event, window.reopened, self._nats),
        )
        for stale in folder.glob(f"{slug(window.run)}.*.order"):
            stale.unlink(missing_ok=True)
        try:
            for _ in range(STARTS):
                files.replace_with(path, msgspec.json.encode(order))
                child = Child(
                    [*itself.COMMAND, "serve", "--order", path],
                    folder / f"{slug(window.run)}.log",
                    env={**os.environ, "NIGHTCREW_HOME": str(home())},
                )
                try:
                    while (code := child.poll()) is None:
                        if window.holder != self._me:
                            return None
                        await asyncio.sleep(LOOK_SECONDS / 5)
                finally:
                    await child.stop(STOP_SECONDS)
                if answer.exists():
                    return msgspec.json.decode(answer.read_bytes(), type=Result)
                screen.say(f"{self._name}: the process of {window.key} ended ({how(code)}).")
            words = known_secrets().mask(child.last_words())
            return Result("could_not_run", f"Its process died {STARTS} times:\n{words}")
        finally:
            path.unlink(missing_ok=True)
            answer.unlink(missing_ok=True)

    async def _beat(self, window: Window, result: Result) -> None:
        if variable := self._served.spec.heartbeat_url_env:
            title = f"{window.run}: {result.outcome}"
            notice = Notice(f"heartbeat-{window.key}", "end", window.run, title, "", time.time())
            response = await channels.send(heartbeat_channel(variable), notice, slug(window.run))
            if not response.accepted:
                screen.say(f"Warning: {self._name}: the heartbeat failed: {response.detail}")

    async def _poll(self) -> None:
        spec = self._served.spec
        if not (branch := spec.branch) or time.monotonic() - self._polled < seconds(spec.poll):
            return
        self._polled = time.monotonic()
        try:
            commit = await self._tip(branch)
        except (NightcrewError, OSError) as error:
            # One a day, however often it looks.
            key, why = f"branch-{times.stamp(time.time())[:8]}", one_line(str(error), 600)
            line = Settled(self._name, key, time.time(), "could_not_look", why)
            await self._write(lambda: None if key in self._page.windows else line)
        else:
            await self._write(
                lambda: decide.on_commit(self._page, self._name, branch, commit, time.time())
            )

    async def _tip(self, branch: str) -> str:
        file, mission = self._served.file, self._served.mission
        if url := remote_of(file, mission):
            commit = await Remote(home(), url).branch(branch)
        else:
            commit = await blocking(lambda: repository_of(file, mission).branch(branch))
        if commit is None:
            raise NightcrewError(f"There is no branch {branch}. Correct schedule.branch.")
        return commit

    async def _tell(self) -> None:
        """Every server does this, so that none has to live for a notice to go out."""
        if first := next(iter(self._page.untold.items()), None):
            key, line = first
            run, what = self._page.windows[line.key].run, line.outcome.replace("_", " ")
            await self._notify(
                Notice(
                    f"window-{key}",
                    "budget" if line.outcome == "over_budget" else "end",
                    *(run, f"{run}: {what}", line.detail, line.at),
                )
            )
            await self._write(lambda: Told(self._name, key) if key in self._page.untold else None)

    async def _mind_file(self) -> None:
        served = self._served
        if (version := served.version) == self._reported:
            return
        await asyncio.sleep(EDIT_SECONDS)
        if version == served.version:
            self._reported = version
            if served.fault:
                body = f"{served.fault}\nWindows open as before, and cannot run until it is mended."
                screen.say(f"Warning: {self._name}: {body}")
                # Servers that have the same broken file send one notice between them.
                day, fault = (
                    times.stamp(time.time())[:8],
                    served.fault.replace(str(served.file), ""),
                )
                key, title = f"file-{day}-{slug('', fault)[-8:]}", f"{self._name}: broken mission"
                await self._notify(Notice(key, "end", self._name, title, body, time.time()))

    async def _notify(self, notice: Notice) -> None:
        routes = self._served.mission.notify
        if routes and self._served.spec.shadow:
            screen.say(f"In shadow mode. It would have sent “{notice.title}”.")
        elif routes:
            outbox = outbox_at(self._clerk.venue, self._name, routes)
            await outbox.post([notice])
            await outbox.flush(screen.warn)
