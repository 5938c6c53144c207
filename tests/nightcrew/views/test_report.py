"""The morning report, in each of its forms."""

import time

import pytest

from common.domain.mission.mission import Budget
from common.domain.mission.task import Rejection
from common.domain.protocol import events as e
from common.domain.protocol.jobs import Failed
from nightcrew.views.report.attention import Suggestion
from nightcrew.views.report.facts import report_on
from nightcrew.views.report.markdown import markdown
from nightcrew.views.report.page import page as as_html
from tests.loopback.roles import DONE, bash, entry, scope_of, task_of
from tests.simulation.stage import Stage, task

HOSTILE = "<script>alert(1)</script> | [x](y) é"


@pytest.mark.slow
def test_the_report_puts_exceptions_first_and_accounts_for_every_cent(project, provider, tmp_path):
    def worker(seen):
        lines = 200 if task_of(seen) == "big" else 1
        return DONE if seen.step else bash(f"yes new | head -{lines} > {scope_of(seen)[0]}")

    names = ["a", "b", "c", "big", "hard", "never", "guarded"]
    project.commit({f"{name}.txt": "old\n" for name in names} | {"tests/test_x.py": "old\n"})
    tasks = [
        *(entry(name) for name in names if name != "never"),
        entry("never", check="echo 'KeyError: 7'; false", title=HOSTILE),
        entry("tests", "tests/test_x.py", title=HOSTILE),
    ]
    easy = "case {paths} in big*|hard*) exit 1;; esac; sed -i s/old/new/ {paths}"
    project.mission(
        planner=project.task_file(*tasks),
        worker=[{"command": easy}, {"model": project.model(provider, "m", worker), "attempts": 1}],
        approval={"paths": ["guarded.txt"]},
    )
    began = time.time()
    project.run(code=3)

    facts = project.cli("report", "--json").json
    assert began < facts["started"] < facts["last_active"] < time.time()
    assert [(f["cause"], f["kinds"][0]["tasks"]) for f in facts["failures"]] == [
        ("check", ["never"])
    ]
    assert [decision["subject"] for decision in facts["decisions"]] == ["guarded"]
    assert [landed["task"] for landed in facts["landed"]] == project.landed()
    costs = facts["costs"]
    assert costs["usd"] == pytest.approx(provider.usd) == costs["by_rung"][1]["usd"]
    assert costs["usd_per_accepted_task"] == pytest.approx(provider.usd / 6, abs=1e-8)
    assert [(r["attempts"], r["accepted"]) for r in costs["by_rung"]] == [(8, 4), (3, 2)]
    assert [suggestion["task"] for suggestion in facts["worth_a_look"]] == ["big", "tests", "hard"]
    assert "+new" in facts["worth_a_look"][0]["diff"]

    text = project.cli("report", env={"TZ": "JST-9"}).out
    assert time.strftime("Started %a %F %H:%M JST", time.gmtime(facts["started"] + 32400)) in text
    headings = [line for line in text.splitlines() if line.startswith("## ")]
    assert headings == ["## What needs you", "## What landed", "## Cost", "## Worth a look"]
    assert "6 of 6 changes had no check" in text
    assert "| Tasks accepted | 6 of 8 (75%) |" in text
    assert "<script>" not in text

    project.cli("report", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt; | [x](y) &#233;" in page
    assert not any(sign in page for sign in ("<script", "src=", "href=", "url("))
    assert "Cannot write" in project.cli("report", "-o", tmp_path / "no/r.md", code=2).err
    assert "There is no run named other" in project.cli("report", "other", code=2).err


def test_two_hundred_like_failures_read_as_one_and_nothing_accepted_has_no_price():
    stage = Stage((task(f"t{n}", f"src/m{n}.py") for n in range(203)), budget=Budget(breaker=999))
    for n in range(203):
        error = f"KeyError: 'name{n}'" if n < 200 else "SyntaxError: invalid syntax"
        output = f'File "src/m{n}.py", line {n}\n{error}\n1 failed in 0.{n}s'
        failure = Rejection("command", f"the command `fix src/m{n}.py` exited with 1", output)
        stage.report(e.JobFinished(stage.job(f"t{n}"), Failed(failure)))

    report = report_on(stage.state, {}, attended=False)

    assert [len(kind.tasks) for kind in report.failures[0].kinds] == [200, 3]
    assert report.costs.usd_per_accepted_task is None
    text = markdown(report)
    assert text.count("KeyError") == 1
    assert "cost per accepted task is undefined" in text


def test_the_html_tells_a_diffs_header_from_its_lines_and_shows_code_as_code():
    stage = Stage([task("a")])
    stage.land("a")
    report = report_on(stage.state, {}, attended=False)
    diff = "diff --git a/q b/q\n--- a/q\n+++ b/q\n@@ -1 +1 @@\n--- old\n+++ new"
    report.worth_a_look = [Suggestion("a", "a", "c", ["`<b>` failed"], diff)]
    page = as_html(report)
    assert "\n--- a/q\n+++ b/q\n@@ -1 +1 @@\n<del>--- old</del>\n<ins>+++ new</ins>" in page
    assert "<li><code>&lt;b&gt;</code> failed</li>" in page


def test_a_run_that_has_stopped_says_so_first_though_no_task_failed():
    stage = Stage([task("a")], budget=Budget(time="1m"))
    stage.wait(61)
    needs = markdown(report_on(stage.state, {}, attended=False)).partition("What needs you")[2]
    assert needs.strip().startswith("- The run has stopped: budget.time (1m) is used up. Raise")
