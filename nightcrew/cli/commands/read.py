"""The commands that only read: `status`, `show`, `logs` and `export`."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from pathlib import Path

from common.base.errors import NightcrewError
from common.base.text import one_line
from common.bus.connection import BusDown
from common.domain.fold.replay import Replay
from common.domain.protocol.events import Event
from common.domain.state.state import State
from common.domain.state.task_table import PLAN
from common.git.repository import Repository
from nightcrew.cli.commands.campaign_reading import CampaignReading, read_campaign
from nightcrew.delivery.forge import links
from nightcrew.host import screen
from nightcrew.runs.housekeeping import is_expired
from nightcrew.runs.lookup import OpenRun, find_task, read_run
from nightcrew.runs.missing_roles import lack_of, missing_roles
from nightcrew.views.text import attribution, export_document, task_detail
from nightcrew.views.text.campaign import campaign_text
from nightcrew.views.text.final_summary import final_summary
from nightcrew.views.text.narration import Line, doing, narrate
from nightcrew.views.text.summary import summary

JOBS_SHOWN = 20

# With the roles that are missing from its bus, and its pull requests.
_RunReading = tuple[OpenRun, State, list[str], list[links.Link] | None]


async def status(name: str | None, nats: str | None, as_json: bool, forge: bool = False) -> None:
    async def reader(opened: OpenRun) -> _RunReading | CampaignReading:
        state, log = await opened.state(), opened.log
        missing = await missing_roles(log, state) if nats and state.going else []
        return opened, state, missing, await links.read(log)

    found = await read_run(name, nats, reader, read_campaign)
    if isinstance(found, CampaignReading):
        if forge:
            await found.ask_forges(name, shared_bus=bool(nats))
        if as_json:
            screen.show_json(found.facts)
        else:
            screen.show(campaign_text(found.facts))
        return
    opened, state, missing, proposed = found
    pulls = links.facts(proposed or [])
    lines = [
        f"Pull request: {one_line(p.url, 500)} ({p.state} when last seen)" for p in proposed or ()
    ]
    if forge:
        # The HTTP client is slow to load.
        from nightcrew.cli.commands.forge import for_status

        pulls, lines = await for_status(state.run_spec, proposed, name, shared_bus=bool(nats))
    lack = lack_of(missing)
    if as_json:
        facts = summary(state, opened.attended)
        if missing:
            facts |= {"reason": lack, "missing_roles": missing}
        if proposed is not None or state.mission.pull_request or forge:
            facts["pull_requests"] = pulls
        screen.show_json(facts)
        return
    if missing:
        rest = final_summary(state, attended=True).partition("\n\n")[2]
        screen.show(
            "\n".join([f"Run {state.mission.name}: running, but {lack}.\n\n{rest}", *lines])
        )
        return
    git = "git"
    if opened.folder:
        with suppress(NightcrewError):
            git = (
                Repository(Path(state.run_spec.source.checkout or opened.folder.git_dir))
            ).shell_command()
    on_a_fleet = opened.log.run if nats else None
    screen.show(final_summary(state, opened.attended, git, on_a_fleet=on_a_fleet))
    for line in lines:
        screen.show(line)
    if opened.attended and (running := list(state.jobs.running.values())[:JOBS_SHOWN]):
        screen.show("\n  ".join(["\nNow:", *(one_line(doing(state, p.job)) for p in running)]))


async def show(name: str | None, nats: str | None, subject: str) -> None:
    async def reader(opened: OpenRun) -> list[str]:
        state = await opened.state()
        texts: AsyncIterator[str]
        if subject == PLAN:
            texts = task_detail.of_plan(state, opened.log)
        elif subject in state.jobs.all and subject not in state.tasks.rows:
            texts = task_detail.of_job(state, opened.log, state.jobs.all[subject])
        else:
            texts = task_detail.of_task(state, opened.log, find_task(state, subject))
        gone = ["\nThe run's transcripts and diffs have expired."] * await is_expired(opened.log)
        return [*[text async for text in texts], *gone]

    screen.show("\n".join(await read_run(name, nats, reader)).lstrip("\n"))


async def logs(
    name: str | None,
    nats: str | None,
    task: str | None,
    follow: bool,
    role: str | None,
    as_json: bool,
) -> None:
    def wanted(line: Line, state: State) -> bool:
        row = state.tasks.rows.get(line.task or "")
        lineage = row.lineage() if row else []
        return task is None or any(task == c.id or task in c.task.paths for c in lineage)

    lines: list[str] = []

    def listener(state: State, event: Event, at: float) -> None:
        if role and attribution.role_of(state, event) != role:
            return
        for line in narrate(state, event):
            if not wanted(line, state):
                continue
            if as_json:
                lines.append(attribution.as_record(state, event, at, line))
            else:
                lines.append(f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(at))} {line}")

    def flush() -> None:
        if lines:
            screen.show("\n".join(lines))
        lines.clear()

    async def reader(opened: OpenRun) -> None:
        lines.clear()
        state = await opened.state(listener)
        if task and (state.tasks.rows or not follow):
            find_task(state, task)
        if follow and opened.attended and state.going:
            lines.clear()
            replay = Replay(listener)
            await opened.log.catch_up(replay)
            flush()
            with suppress(BusDown):
                async with aclosing(opened.log.follow(replay.position)) as entries:
                    async for sequence, entry in entries:
                        replay.feed(sequence, entry)
                        flush()
                        if replay.state and not replay.state.going and not replay.holding:
                            break

    await read_run(name, nats, reader)
    flush()


async def export(name: str | None, nats: str | None) -> None:
    async def reader(opened: OpenRun) -> str:
        decisions: list[tuple[float, Line]] = []

        def listener(state: State, event: Event, at: float) -> None:
            decisions.extend((at, x) for x in narrate(state, event) if x.weight == "decision")

        return export_document.document(await opened.state(listener), opened.attended, decisions)

    screen.show(await read_run(name, nats, reader))
