"""`nightcrew windows`: each occasion that a served mission has had, and what came of it."""

import time
from contextlib import suppress
from pathlib import Path

from common.base.errors import NightcrewError
from common.base.text import dollars, one_line, some
from nightcrew.host import screen
from nightcrew.host.schedule_store import open_store
from nightcrew.project.inputs import mission_file
from nightcrew.project.project import nearest
from nightcrew.runs.lookup import PATIENCE_SECONDS, OpenRun, read_run
from nightcrew.runs.schedules import times
from nightcrew.runs.schedules.schedule_log import ScheduleLog
from nightcrew.runs.schedules.schedule_state import WELL, MissionWindows, Reopened, Window
from nightcrew.server.schedule import decide


async def windows(
    mission: str, *, nats: str | None, resume: str | None, last: int, as_json: bool
) -> None:
    """`mission` is a file, or a name for when the file is broken or elsewhere."""
    name, spec, file = mission, None, nearest(Path(mission))
    if file.suffix == ".toml" or file.is_file():
        loaded = mission_file.load(file, fleet=True)
        name, spec = loaded.name, loaded.schedule
    async with open_store(nats, PATIENCE_SECONDS) as store:
        schedule_log = await ScheduleLog.at(store)
        if spec is None and name not in schedule_log.schedules.pages:
            known = some(list(schedule_log.schedules.pages), 20)
            hint = f"These have been: {known}." if known else "See `nightcrew serve --help`."
            raise NightcrewError(f"No mission named {name} has been served here. {hint}")
        page = schedule_log.schedules.pages[name]
        if resume is not None:
            key = resume.removeprefix(f"{name}-")
            undone = await _is_undone(page.windows.get(key), nats)
            await schedule_log.write(lambda: _reopening(page, name, key, undone))
            screen.say(f"{resume} is open again. `nightcrew serve` takes it in its turn.")
    shown = list(page.windows.values())[-last:]
    due = decide.due(page, spec, time.time()) if spec else None
    if as_json:
        screen.show_json({"mission": name, "due": due, "windows": [*map(_facts, shown)]})
        return
    width = max((len(window.run) for window in shown), default=0)
    screen.show(
        "\n".join(_words(window, width) for window in shown) or f"{name} has had no window yet."
    )
    if due:
        late = ", and is overdue. Is `nightcrew serve` running?" if due < time.time() - 5 else "."
        screen.show(f"The next to start is {times.stamp(due)}{late}")


async def _is_undone(window: Window | None, nats: str | None) -> bool:
    """A rollback reopens a run that had succeeded."""
    if window and window.state == "succeeded":
        with suppress(NightcrewError):
            return not (await read_run(window.run, nats, OpenRun.state)).ended
    return False


def _reopening(page: MissionWindows, name: str, key: str, undone: bool) -> Reopened:
    if (window := page.windows.get(key)) is None:
        what = f"no window {key}" + ", or it is too old to resume" * bool(page.retired)
        raise NightcrewError(f"{name} has {what}. `nightcrew windows` lists them.")
    if window.settled is None or (window.settled.outcome in WELL and not undone):
        raise NightcrewError(f"The window {key} has nothing to resume: {window.state}.")
    return Reopened(name, key, time.time())


def _facts(window: Window) -> dict[str, object]:
    return {
        "window": window.key,
        "run": window.run,
        "event": window.event and window.event.id,
        "opened": window.opened,
        "settled": window.settled and window.settled.at,
        "outcome": window.state,
        "detail": window.settled and window.settled.detail,
        "usd": round(window.spent.of("usd"), 8),
        "tokens": round(window.spent.of("tokens")),
    }


def _words(window: Window, width: int) -> str:
    detail = one_line(window.settled.detail, 400) if window.settled else ""
    cost = dollars(window.spent.of("usd"))
    return f"{window.run:{width}}  {window.state:14}  {cost}  {detail}".rstrip()
