from contextlib import aclosing

import pytest

from common.domain.mission.pull_request import PullRequestSpec
from nightcrew.delivery.forge.api import Api
from nightcrew.delivery.forge.labels_and_reviewers import add_labels_and_reviewers
from tests.loopback.forge import TOKEN
from tests.nightcrew.delivery.forge.delivering import Claims, both, target_at


async def add(forge, journal=None, **keys):
    target, journal = target_at(forge), Claims() if journal is None else journal
    async with aclosing(Api(target)) as api:
        return await add_labels_and_reviewers(api, target, 1, PullRequestSpec(**keys), journal)


@both
async def test_each_is_added_once_and_what_people_did_stays(forge):
    pull, journal = forge.add("work", labels=["theirs"], reviewers=["cy"]), Claims()
    keys = {"labels": ("a/b?c=d&e #1", "größer"), "reviewers": ("@Ann", "bob", "ann")}
    assert await add(forge, journal, **keys) == []
    assert (pull.labels, pull.reviewers) == (["theirs", *keys["labels"]], ["cy", "ann", "bob"])

    pull.labels, pull.reviewers, forge.requests = [], [], []
    assert await add(forge, journal, **keys) == []
    assert not forge.requests
    await add(forge, journal, **keys | {"labels": (*keys["labels"], "later")})
    assert (pull.labels, pull.reviewers) == (["later"], [])


@both
async def test_a_request_whose_answer_or_note_was_lost_is_not_repeated(forge):
    pull, method = forge.add("work"), "POST" if forge.kind == "github" else "PUT"
    forge.faults[method] = ["lost", "drop"]
    assert await add(forge, reviewers=("ann",)) == []
    if forge.kind == "github":
        pull.reviewers.remove("ann")  # As her review does.
    assert await add(forge, reviewers=("ann",)) == []
    assert (pull.history, len(forge.sent(method))) == ([("reviewer", "ann")], 2)


async def test_what_github_refuses_is_named_and_keeps_nothing_else_out(forge):
    pull, journal = forge.add("work"), Claims()
    reviewers = ("ann", "robot", "stranger", "nobody", "acme/api", "acme/none", "other/web")
    warnings = await add(forge, journal, labels=("x" * 51, "good"), reviewers=reviewers)

    assert (pull.labels, pull.reviewers) == (["good"], ["ann", "acme/api"])
    causes = [
        f"label {'x' * 51}: Validation Failed",
        "reviewer robot: Review cannot be requested from pull request author",
        "reviewers stranger, acme/none: Reviews may only be requested from collaborators",
        "reviewer nobody: GitHub passed over",
        "reviewer other/web: only teams of acme",
    ]
    assert all(cause in warning for cause, warning in zip(causes, warnings, strict=True))
    assert await add(forge, reviewers=("acme/api",)) == []
    assert len(pull.history) == 3


@pytest.mark.parametrize("forge", ["gitlab"], indirect=True)
async def test_what_gitlab_drops_in_silence_is_named(forge):
    pull, forge.most_reviewers = forge.add("work"), 1
    reviewers = ("stranger", "ann", "bob", "acme/api")
    warnings = await add(forge, labels=("a,b", "x" * 256, "good"), reviewers=reviewers)

    assert (pull.labels, pull.reviewers) == (["good"], ["ann"])
    causes = [
        "label a,b: a label on GitLab cannot hold a comma",
        "GitLab passed over it",
        "reviewer acme/api: GitLab has no such user",
        "reviewers stranger, bob: GitLab passed over",
    ]
    assert all(cause in warning for cause, warning in zip(causes, warnings, strict=True))


@both
async def test_a_refusal_or_an_outage_is_a_warning_and_is_tried_again(forge):
    pull, journal = forge.add("work"), Claims()
    forge.faults["POST" if forge.kind == "github" else "PUT"] = [(403, {}), *[(502, {})] * 4]
    keys = {"labels": ("one", "two"), "reviewers": ("ann",)}
    labels, reviewers = await add(forge, journal, **keys)
    assert "labels one, two" in labels
    assert "Let the token in DUMMY_TOKEN write" in labels
    assert "502" in reviewers
    assert TOKEN not in labels + reviewers

    assert await add(forge, journal, **keys) == []
    assert (pull.labels, pull.reviewers) == (["one", "two"], ["ann"])
