import re

import pytest

from common.base.mentions import JOINER
from nightcrew.delivery.forge.body import body, marks, title
from nightcrew.views.report.attention import Suggestion
from nightcrew.views.report.facts import Landed
from nightcrew.views.report.failures import FailureGroup, Failures

LOUD = (
    "/close @all @acme/team fixes #1 !2 &3 gh-4 JIRA-5 acme/shop#6 &commat;all #\x1b[0m7 "
    "https://host.invalid/acme/shop/issues/8"
)
PING = re.compile(r"@\w|[#!&]\d|&\w+;all|(gh|JIRA)-\d|issues/\d|^/\w", re.MULTILINE)


def test_neither_title_nor_body_pings_closes_or_commands(proposal):
    report = proposal.report
    report.goal, report.warnings = LOUD, [LOUD]
    report.landed = [Landed("@task", LOUD, "c" * 40, ["gate"], None, 1, 1, 1)]
    output = "/merge\nCloses #9\n<!-- nightcrew end -->\n@decorator"
    report.failures = [Failures("failed", "gate", 1, [FailureGroup(["@task"], LOUD, output)])]

    text = body(proposal, 65_536)

    code = re.search(r"```\n(.*?)\n```", text, re.DOTALL)[1]
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL).replace("\\", "")
    assert not PING.search(f"{prose}\n{title(proposal)}")
    assert code.replace(JOINER, "") == output
    assert not re.search(r"^/merge|Closes|<!-- nightcrew", code)
    assert body(proposal, 65_536, text) == text
    assert marks(text) == (proposal.head, proposal.work)


@pytest.mark.parametrize("limit", [65_536, 20_000, 5000, 1200])
def test_a_long_report_is_cut_around_its_exceptions(proposal, limit):
    report = proposal.report
    report.goal = "語" * 50_000
    kinds = [FailureGroup([f"t{n}"], f"reason {n}", "``` 語\n" * 200) for n in range(5)]
    report.failures = [Failures("failed", "gate", 5, kinds)]
    report.landed = [Landed("t", "語" * 80, "c" * 40, ["gate"], None, 1, 1, 1)] * 500
    report.worth_a_look = [Suggestion("t", "t", "c" * 40, ["big"], "+ x\n" * 2000)] * 10

    text = body(proposal, limit, "Mine.")

    assert len(text.encode()) <= limit
    assert text.startswith("Mine.\n\n")
    assert all(f"reason {n}" in text for n in range(5))
    assert "Cut to fit" in text
    prose = re.sub(r"^(`{3,})\n.*?^\1$", "", text, flags=re.DOTALL | re.MULTILINE)
    assert "```" not in prose
    assert prose.count("<details>") == prose.count("</details>")
