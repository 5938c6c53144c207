"""A campaign that an earlier release stored opens whole."""

import json
import tarfile
from pathlib import Path

from common.bus.shared_journal import SharedJournal
from nightcrew.host.folder import RunFolder
from nightcrew.runs.lookup import open_campaign


async def test_its_table_and_what_its_runs_share_are_read_as_they_were(project, as_the_user):
    with tarfile.open(Path(__file__).with_name("format-2-campaign.tar.xz")) as archive:
        archive.extractall(project.home)
    stored = json.loads((project.home / "summary.json").read_text())["repositories"]

    rows = project.cli("status", "job", "--json").json["repositories"]

    assert [row["status"] for row in rows] == ["succeeded", "refused", "stopped"]
    for key in ("repository", "reason", "head"):
        assert [row[key] for row in rows] == [row[key] for row in stored]
    async with open_campaign(RunFolder.campaigns()[0]) as opened:
        journal = SharedJournal(opened.record.bus, opened.record.id)
        await journal.catch_up()
    shared = journal.shared.apart_from("another")
    assert shared.spent.model_calls == 3
    assert ([x.text for x in shared.lessons], len(shared.examples)) == (["Use echo."], 1)
