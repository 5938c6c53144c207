"""All that is asked of a forge, in GitHub's words and in GitLab's. None merges."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal, Protocol
from urllib.parse import quote

from msgspec import Struct

from nightcrew.delivery.forge.api import Api
from nightcrew.delivery.forge.errors import BranchUnseen, Declined
from nightcrew.delivery.forge.target import ForgeTarget

Standing = Literal["open", "closed", "merged"]


@dataclass(frozen=True, slots=True)
class ForgePullRequest:
    number: int
    url: str
    state: Standing
    branch: str
    head: str
    body: str


class Forge(Protocol):
    # The most characters in a body.
    limit: int
    # Waits until a write may go. No request waits inside it.
    turn: Callable[[], AbstractAsyncContextManager[None]]

    async def default_branch(self) -> str: ...

    async def find(self, branch: str) -> list[ForgePullRequest]:
        """All that were ever opened from this branch of the project itself, newest first."""

    async def waiting(self) -> list[ForgePullRequest]:
        """All that are open, from branches of the project itself."""

    async def open(
        self, branch: str, base: str, title: str, body: str, *, draft: bool
    ) -> ForgePullRequest: ...

    async def rewrite(self, number: int, body: str) -> ForgePullRequest: ...


def forge_at(target: ForgeTarget, api: Api) -> Forge:
    return (GitHub if target.kind == "github" else GitLab)(api, target.project)


class _Repository(Struct):
    full_name: str
    default_branch: str


class _Head(Struct):
    ref: str
    sha: str
    label: str | None = None


class _Pull(Struct):
    number: int
    html_url: str
    state: Literal["open", "closed"]
    head: _Head
    body: str | None = None
    merged_at: str | None = None

    def plain(self) -> ForgePullRequest:
        state: Standing = "merged" if self.merged_at else self.state
        head = self.head
        return ForgePullRequest(
            self.number, self.html_url, state, head.ref, head.sha, self.body or ""
        )


class GitHub:
    limit = 65_536

    def __init__(self, api: Api, project: str) -> None:
        self._api, self._path = api, f"/repos/{project}"
        self.turn = api.turn
        self._repository: _Repository | None = None

    async def default_branch(self) -> str:
        return (await self._about()).default_branch

    async def find(self, branch: str) -> list[ForgePullRequest]:
        # After a transfer, the owner in the remote's URL would match nothing.
        owner = (await self._about()).full_name.partition("/")[0]
        pulls = await self._api.listing(
            f"{self._path}/pulls", list[_Pull], head=f"{owner}:{branch}", state="all"
        )
        return [pull.plain() for pull in pulls if pull.head.ref == branch]

    async def waiting(self) -> list[ForgePullRequest]:
        owner = (await self._about()).full_name.partition("/")[0]
        pulls = await self._api.listing(f"{self._path}/pulls", list[_Pull], state="open")
        return [pull.plain() for pull in pulls if pull.head.label == f"{owner}:{pull.head.ref}"]

    async def open(
        self, branch: str, base: str, title: str, body: str, *, draft: bool
    ) -> ForgePullRequest:
        fields = {"head": branch, "base": base, "title": title, "body": body, "draft": draft}
        return (await self._api.call("POST", f"{self._path}/pulls", _Pull, fields)).plain()

    async def rewrite(self, number: int, body: str) -> ForgePullRequest:
        path = f"{self._path}/pulls/{number}"
        return (await self._api.call("PATCH", path, _Pull, {"body": body})).plain()

    async def _about(self) -> _Repository:
        self._repository = self._repository or await self._api.call("GET", self._path, _Repository)
        return self._repository


class _Project(Struct):
    default_branch: str


class _MergeRequest(Struct):
    iid: int
    web_url: str
    state: Literal["opened", "locked", "closed", "merged"]
    source_branch: str
    source_project_id: int | None
    target_project_id: int
    sha: str | None = None
    description: str | None = None

    def plain(self) -> ForgePullRequest:
        # One that is locked is in the middle of being merged.
        states: dict[str, Standing] = {"closed": "closed", "merged": "merged"}
        state, body = states.get(self.state, "open"), self.description or ""
        return ForgePullRequest(
            self.iid, self.web_url, state, self.source_branch, self.sha or "", body
        )


class GitLab:
    limit = 1_000_000

    def __init__(self, api: Api, project: str) -> None:
        self._api, self._project = api, project
        self._path = f"/projects/{quote(project, safe='')}"
        self.turn = api.turn

    async def default_branch(self) -> str:
        return (await self._api.call("GET", self._path, _Project)).default_branch

    async def find(self, branch: str) -> list[ForgePullRequest]:
        return await self._own(source_branch=branch, state="all")

    async def waiting(self) -> list[ForgePullRequest]:
        return await self._own(state="opened")

    async def _own(self, **query: str) -> list[ForgePullRequest]:
        path = f"{self._path}/merge_requests"
        requests = await self._api.listing(path, list[_MergeRequest], **query)
        # Anybody's fork can have a branch of the same name.
        return [r.plain() for r in requests if r.source_project_id == r.target_project_id]

    async def open(
        self, branch: str, base: str, title: str, body: str, *, draft: bool
    ) -> ForgePullRequest:
        fields = {
            "source_branch": branch,
            "target_branch": base,
            "title": f"Draft: {title}" if draft else title,
            "description": body,
        }
        path = f"{self._path}/merge_requests"
        try:
            return (await self._api.call("POST", path, _MergeRequest, fields)).plain()
        except Declined as error:
            if "target_branch does not exist" in error.complaint:
                raise Declined(
                    f"GitLab has no branch {base} in {self._project} to merge into. Push it, or "
                    "name another in pull_request.base"
                ) from None
            if "source_branch does not exist" in error.complaint:
                raise BranchUnseen(f"GitLab does not see {branch} in {self._project}") from None
            raise

    async def rewrite(self, number: int, body: str) -> ForgePullRequest:
        path = f"{self._path}/merge_requests/{number}"
        return (await self._api.call("PUT", path, _MergeRequest, {"description": body})).plain()
