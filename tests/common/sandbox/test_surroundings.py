"""What an agent is told about its browser is true."""

import re
import shutil

import pytest

from common.agent.images import load
from common.agent.surroundings import describe_sandbox


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
async def test_the_browser_starts_as_the_prompt_says_or_is_said_not_to(make, place, lacking):
    shutil.which("chromium") or lacking("needs Chromium")
    sandbox = make()
    if sandbox.kind == "landlock":
        assert "chromium cannot start here" in describe_sandbox(sandbox, place)
        sandbox = make(loopback=True, proc=True)
    (place.worktree / "index.html").write_text("<p>Hello")
    start, _, picture = re.findall("`(.*?)`", describe_sandbox(sandbox, place).splitlines()[-1])

    command = start.replace("URL", f"{picture} file://$PWD/index.html")
    outcome = await sandbox.run(f"{command} && cp $TMPDIR/page.png .", place, time_limit=60)

    assert outcome.ok, outcome.output
    assert load(place.worktree / "page.png", "page.png").width == 500
