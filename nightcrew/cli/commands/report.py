"""`nightcrew report`: the morning report."""

import json
from pathlib import Path

import msgspec

from common.base.errors import NightcrewError
from common.runtime.transfer.bundles import Bundles
from nightcrew.host import screen
from nightcrew.runs.lookup import OpenRun, read_run
from nightcrew.views.report import facts
from nightcrew.views.report.markdown import markdown
from nightcrew.views.report.page import page

_SUFFIXES = {".html": "html", ".htm": "html", ".json": "json"}


async def report(name: str | None, nats: str | None, form: str | None, output: Path | None) -> None:
    async def reader(opened: OpenRun) -> facts.Report:
        bundles = Bundles(opened.log.bus, opened.log.run)
        try:
            return await facts.gather(await opened.state(), bundles, attended=opened.attended)
        finally:
            bundles.cache.close()

    found = await read_run(name, nats, reader)
    match form or _SUFFIXES.get(output.suffix.lower() if output else ""):
        case "json":
            text = json.dumps(msgspec.to_builtins(found))
        case "html":
            text = page(found)
        case _:
            text = markdown(found)
    if output is None:
        screen.show(text)
        return
    try:
        output.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise NightcrewError(f"Cannot write {output}: {error.strerror}. Choose another.") from None
    screen.say(f"Wrote {output}")
