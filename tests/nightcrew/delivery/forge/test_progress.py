import pytest

from common.domain.mission.pull_request import PullRequestSpec
from nightcrew.delivery.forge import progress, progress_text
from nightcrew.delivery.forge.links import Link
from tests.nightcrew.delivery.forge.delivering import both


async def read(forge, /, **keys):
    spec = PullRequestSpec(**forge.table(**{"project": None, "token_env": "DUMMY_TOKEN"} | keys))
    shown = [forge.dialect.show(pull) for pull in forge.pulls]
    urls = [one.get("html_url") or one["web_url"] for one in shown]
    return await progress.read([Link(u, n, "work", "open") for n, u in enumerate(urls, 1)], spec)


@both
async def test_states_and_conflicts_are_those_of_now(forge):
    forge.add("work")
    forge.add("work", conflicts=False, draft=True)
    forge.add("work", conflicts=True)
    forge.add("work", state="merged")
    forge.add("work", state="closed", draft=True)

    assert [(p.state, p.ci, p.conflicts, p.error) for p in await read(forge)] == [
        ("open", "none", "unknown", None),
        ("draft", "none", "no", None),
        ("open", "none", "yes", None),
        ("merged", "none", None, None),
        ("closed", "none", None, None),
    ]
    assert {request.method for request in forge.requests} == {"GET"}


async def test_github_ci_is_the_worst_of_all_check_runs_and_statuses(forge):
    pull, forge.page_size = forge.add("work"), 2
    for pull.checks, pull.statuses, result in [
        (["success", "skipped", "neutral"], [], "passing"),
        ([], ["success"], "passing"),
        (["success"], ["pending"], "pending"),
        (["queued"], ["success"], "pending"),
        (["in_progress"], ["error"], "failing"),
        (["success", "in_progress", "timed_out"], ["success"], "failing"),
    ]:
        assert (await read(forge))[0].ci == result, pull

    forge.shows_checks = False
    [found] = await read(forge)
    assert progress_text.cells(found) == ("open", "not read", "not known yet")
    assert "DUMMY_TOKEN read checks and commit statuses" in found.error


@pytest.mark.parametrize("forge", ["gitlab"], indirect=True)
async def test_gitlab_ci_is_the_pipeline_of_the_head(forge):
    for status in ("success", "failed", "canceled", "running", "manual", "skipped"):
        forge.add("work", pipeline=status)
    results = ["passing", "failing", "failing", "pending", "pending", "none"]
    assert [found.ci for found in await read(forge)] == results


@both
async def test_what_cannot_be_read_is_said_and_no_limit_is_waited_for(forge):
    forge.add("work", state="merged")
    forge.add("work")
    assert "Export OTHER_TOKEN" in (await read(forge, token_env="OTHER_TOKEN"))[0].error
    assert "404" in (await read(forge, project="acme/gone"))[0].error
    assert "cannot tell the forge" in (await read(forge, forge=None))[0].error
    forge.faults["GET"] = [(502, {})]
    assert [bool(found.error) for found in await read(forge)] == [True, False]

    forge.requests.clear()
    forge.faults["GET"], forge.limit_seconds = ["secondary"], 100
    found = await read(forge)
    assert all("Ask again in 1m" in one.error for one in found)
    assert len(forge.requests) == 1
    assert "(open when last seen, CI: not read)" in progress_text.line(found[0])
