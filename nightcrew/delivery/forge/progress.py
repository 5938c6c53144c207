"""How far a run's pull requests are on the way to a merge, as the forge says now."""

import re
from collections.abc import Iterable, Sequence
from contextlib import aclosing
from typing import Literal
from urllib.parse import quote

from msgspec import Struct

from common.base.errors import NightcrewError
from common.base.text import duration, one_line
from common.domain.mission.pull_request import PullRequestSpec
from nightcrew.delivery.forge.api import Api
from nightcrew.delivery.forge.errors import Declined, Unsettled
from nightcrew.delivery.forge.links import Link
from nightcrew.delivery.forge.target import ForgeTarget, target_of

CiResult = Literal["passing", "failing", "pending", "none"]
Conflicts = Literal["yes", "no", "unknown"]

_NUMBER_IN_URL = re.compile(r"/(pull|(-/)?merge_requests)/\d+$")
_GOOD_CONCLUSIONS = ("success", "neutral", "skipped")
_GITHUB_STATUSES: dict[str, CiResult] = {"success": "passing", "pending": "pending"}
# In any other state, a pipeline waits or runs.
_GITLAB_PIPELINES: dict[str, CiResult] = {
    "success": "passing",
    "failed": "failing",
    "canceling": "failing",
    "canceled": "failing",
    "skipped": "none",
}


class Progress(Struct):
    """Its fields are its JSON."""

    url: str
    number: int
    branch: str
    # "open", "draft", "merged" or "closed". As last seen, if the forge could not be read.
    state: str
    # None if it could not be read.
    ci: CiResult | None = None
    # None also for one that is merged or closed.
    conflicts: Conflicts | None = None
    # Why something could not be read, and what to do about it.
    error: str | None = None


async def read(
    links: Sequence[Link], spec: PullRequestSpec | None, remote_url: str | None = None
) -> list[Progress]:
    """One record for each link. It raises nothing, and waits out no rate limit.

    `spec` and `remote_url` decide which token goes to which host. Without `remote_url`, the
    project is the one in the link. So for a run on a shared bus, take both from this machine.
    """
    found = [Progress(link.url, link.number, link.branch, link.state) for link in links]
    for progress in found:
        try:
            remote = _NUMBER_IN_URL.sub("", progress.url) if remote_url is None else remote_url
            target = target_of(spec or PullRequestSpec(), remote)
            async with aclosing(Api(target, patience=0)) as api:
                await (_from_github if target.kind == "github" else _from_gitlab)(
                    api, target, progress
                )
        except Unsettled as error:
            when = f"in {duration(error.pause)}" if error.pause else "later"
            progress.error = one_line(f"{error}. Ask again {when}.", 900)
        except (NightcrewError, OSError) as error:
            progress.error = f"{one_line(str(error), 900).rstrip('.')}."
    return found


class _Head(Struct):
    sha: str


class _Pull(Struct):
    state: Literal["open", "closed"]
    head: _Head
    draft: bool = False
    merged_at: str | None = None
    # None until GitHub has tried the merge, which the first request sets off.
    mergeable: bool | None = None


class _CheckRun(Struct):
    status: str
    conclusion: str | None = None

    def result(self) -> CiResult:
        if self.status != "completed":
            return "pending"
        return "passing" if self.conclusion in _GOOD_CONCLUSIONS else "failing"


class _CheckRuns(Struct):
    check_runs: list[_CheckRun]


class _CombinedStatus(Struct):
    # It is "pending" also when there are none.
    state: str
    total_count: int


async def _from_github(api: Api, target: ForgeTarget, progress: Progress) -> None:
    path = f"/repos/{target.project}"
    pull = await api.call("GET", f"{path}/pulls/{progress.number}", _Pull)
    if pull.state == "open":
        progress.state = "draft" if pull.draft else "open"
        progress.conflicts = (
            "unknown" if pull.mergeable is None else "no" if pull.mergeable else "yes"
        )
    else:
        progress.state = "merged" if pull.merged_at else "closed"
    commit = f"{path}/commits/{quote(pull.head.sha, safe='')}"
    try:
        pages = await api.pages(f"{commit}/check-runs", _CheckRuns)
        combined = await api.call("GET", f"{commit}/status", _CombinedStatus)
    except Declined as error:
        if error.status != 403:
            raise
        raise NightcrewError(
            f"GitHub does not show the CI results ({error.complaint}). Let the token in "
            f"{target.token_env} read checks and commit statuses in {target.project}"
        ) from None
    results = [run.result() for page in pages for run in page.check_runs]
    if combined.total_count:
        results.append(_GITHUB_STATUSES.get(combined.state, "failing"))
    progress.ci = _worst(results)


def _worst(results: Iterable[CiResult]) -> CiResult:
    order: list[CiResult] = ["failing", "pending", "passing", "none"]
    return min(results, key=order.index, default="none")


class _Pipeline(Struct):
    status: str


class _MergeRequest(Struct):
    state: Literal["opened", "locked", "closed", "merged"]
    draft: bool = False
    head_pipeline: _Pipeline | None = None
    # False also while GitLab has yet to try the merge.
    has_conflicts: bool = False
    # The first is deprecated. The second names only one obstacle, such as being a draft.
    merge_status: str | None = None
    detailed_merge_status: str | None = None

    def conflicts(self) -> Conflicts:
        if self.has_conflicts or self.detailed_merge_status == "conflict":
            return "yes"
        clean = self.merge_status == "can_be_merged" or self.detailed_merge_status == "mergeable"
        return "no" if clean else "unknown"


async def _from_gitlab(api: Api, target: ForgeTarget, progress: Progress) -> None:
    path = f"/projects/{quote(target.project, safe='')}/merge_requests/{progress.number}"
    request = await api.call("GET", path, _MergeRequest)
    if request.state in ("closed", "merged"):
        progress.state = request.state
    else:
        progress.state = "draft" if request.draft else "open"
        progress.conflicts = request.conflicts()
    pipeline = request.head_pipeline
    progress.ci = _GITLAB_PIPELINES.get(pipeline.status, "pending") if pipeline else "none"
