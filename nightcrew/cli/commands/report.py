"""`nightcrew report`: the morning report."""

import json
from pathlib import Path

import msgspec

from common.base.errors import NightcrewError
from common.domain.mission.mission import Mission
from common.runtime.transfer.bundles import Bundles
from nightcrew.cli.commands.forge import ask_forge
from nightcrew.delivery.forge import links, progress_text
from nightcrew.host import screen
from nightcrew.runs.lookup import OpenRun, read_run
from nightcrew.views.report import facts
from nightcrew.views.report.markdown import markdown
from nightcrew.views.report.page import page

_SUFFIXES = {".html": "html", ".htm": "html", ".json": "json"}


async def report(
    name: str | None, nats: str | None, form: str | None, output: Path | None, forge: bool = False
) -> None:
    async def reader(opened: OpenRun) -> tuple[facts.Report, Mission, list[links.Link] | None]:
        bundles = Bundles(opened.log.bus, opened.log.run)
        try:
            state = await opened.state()
            found = await facts.gather(state, bundles, attended=opened.attended)
            return found, state.mission, await links.read(opened.log) if forge else None
        finally:
            bundles.cache.close()

    found, mission, proposed = await read_run(name, nats, reader)
    asked = await ask_forge(mission, proposed, name, shared_bus=bool(nats))
    more = progress_text.section(asked) if forge else []
    match form or _SUFFIXES.get(output.suffix.lower() if output else ""):
        case "json":
            pulls = {"pull_requests": msgspec.to_builtins(asked)} if forge else {}
            text = json.dumps(msgspec.to_builtins(found) | pulls)
        case "html":
            text = page(found, more)
        case _:
            text = markdown(found, more)
    if output is None:
        screen.show(text)
        return
    try:
        output.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise NightcrewError(f"Cannot write {output}: {error.strerror}. Choose another.") from None
    screen.say(f"Wrote {output}")
