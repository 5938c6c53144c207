"""`nightcrew report`: the morning report."""

import json
from functools import partial
from pathlib import Path

import msgspec

from common.agent.prompt import joined
from common.base.errors import NightcrewError
from common.domain.mission.run_spec import RunSpec
from nightcrew.cli.commands.campaign_reading import CampaignReading, read_campaign
from nightcrew.delivery.forge import links
from nightcrew.host import screen
from nightcrew.runs.lookup import OpenRun, read_run
from nightcrew.views.report import campaign, facts
from nightcrew.views.report.markdown import markdown, render
from nightcrew.views.report.outline import Block
from nightcrew.views.report.page import html_document, page

_SUFFIXES = {".html": "html", ".htm": "html", ".json": "json"}

_RunReading = tuple[facts.Report, RunSpec, list[links.Link] | None]


async def report(
    name: str | None, nats: str | None, form: str | None, output: Path | None, forge: bool = False
) -> None:
    async def reader(opened: OpenRun) -> _RunReading | CampaignReading:
        state = await opened.state()
        found = await facts.gather_from(state, opened.log, attended=opened.attended)
        return found, state.run_spec, await links.read(opened.log) if forge else None

    reading = await read_run(name, nats, reader, partial(read_campaign, with_reports=True))
    form = form or _SUFFIXES.get(output.suffix.lower() if output else "")
    if isinstance(reading, CampaignReading):
        if forge:
            await reading.ask_forges(name, shared_bus=bool(nats))
        text = _of_campaign(reading, form)
    else:
        found, run_spec, proposed = reading
        fields: dict[str, object] = {}
        more: list[Block] = []
        if forge:
            # The HTTP client is slow to load.
            from nightcrew.cli.commands.forge import for_report

            fields, more = await for_report(run_spec, proposed, name, shared_bus=bool(nats))
        text = _of_run(found, fields, more, form)
    if output is None:
        screen.show(text)
        return
    try:
        output.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise NightcrewError(f"Cannot write {output}: {error.strerror}. Choose another.") from None
    screen.say(f"Wrote {output}")


def _of_run(
    found: facts.Report, fields: dict[str, object], more: list[Block], form: str | None
) -> str:
    if form == "json":
        return json.dumps(msgspec.to_builtins(found) | fields)
    return page(found, more) if form == "html" else markdown(found, more)


def _of_campaign(reading: CampaignReading, form: str | None) -> str:
    whole = reading.facts
    if form == "json":
        rows = [
            campaign.row_of(row, reading.reports.get(row["repository"]))
            for row in whole["repositories"]
        ]
        return json.dumps(whole | {"goal": reading.goal, "repositories": rows})
    blocks = campaign.outline(reading.goal, whole, reading.reports)
    return (
        html_document(whole["run"], whole["status"], blocks)
        if form == "html"
        else joined(*map(render, blocks))
    )
