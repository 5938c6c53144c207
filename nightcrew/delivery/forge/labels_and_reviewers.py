"""Gives an open pull request the mission's labels and reviewers, each of them once.

What is done is noted in the run's log, so that what a person removes stays removed. For the rest
the forge is asked first, as a process may have been killed before its note.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol
from urllib.parse import quote

import msgspec
from msgspec import Struct

from common.base.errors import NightcrewError
from common.base.text import one_line, some
from common.bus.journal import Records, add_once
from common.domain.mission.pull_request import PullRequestSpec
from nightcrew.delivery.forge.api import Api
from nightcrew.delivery.forge.errors import Declined
from nightcrew.delivery.forge.publishing import patiently
from nightcrew.delivery.forge.target import ForgeTarget

Kind = Literal["label", "reviewer"]
# For each name that was not added, the cause.
Refusals = dict[str, str]


class _Adder(Protocol):
    """Both forges take names without regard to case. A team is `organization/team`."""

    async def had(self, kind: Kind) -> list[str]: ...

    async def add_labels(self, names: Sequence[str]) -> Refusals: ...

    async def add_reviewers(self, names: Sequence[str]) -> Refusals: ...


async def add_labels_and_reviewers(
    api: Api, target: ForgeTarget, number: int, spec: PullRequestSpec, journal: Records
) -> list[str]:
    """Returns a warning for each cause of a refusal."""
    forge: _Adder = (_GitHub if target.kind == "github" else _GitLab)(api, target.project, number)
    done = {name for record in (await journal.read())[1] for name in msgspec.json.decode(record)}
    reviewers = [name.removeprefix("@") for name in spec.reviewers]
    steps: list[tuple[Kind, Sequence[str], Callable[[Sequence[str]], Awaitable[Refusals]]]] = [
        ("label", spec.labels, forge.add_labels),
        ("reviewer", reviewers, forge.add_reviewers),
    ]
    warnings = []
    for kind, wanted, add in steps:
        due = {f"{kind} {name.casefold()}": name for name in wanted}
        if not (due := {key: name for key, name in due.items() if key not in done}):
            continue
        try:
            refused = await patiently(partial(_add_missing, forge, kind, [*due.values()], add))
        except NightcrewError as error:
            refused = dict.fromkeys(due.values(), str(error))
        if added := [key for key, name in due.items() if name not in refused]:
            await add_once(journal, msgspec.json.encode(added))
        for cause in dict.fromkeys(refused.values()):
            names = [name for name in refused if refused[name] == cause]
            what = f"the {kind}{'s' * (len(names) > 1)} {some(names, 10)}"
            warnings.append(one_line(f"did not get {what}: {cause.rstrip('.')}.", 900))
    return warnings


async def _add_missing(
    forge: _Adder, kind: Kind, names: list[str], add: Callable[[Sequence[str]], Awaitable[Refusals]]
) -> Refusals:
    async def attempt(group: list[str]) -> Refusals:
        try:
            return await add(group)
        except Declined as error:
            if error.status not in (400, 422):
                return dict.fromkeys(group, str(error))
            if len(group) == 1:
                return {group[0]: f"{error.complaint.rstrip('.')}. Check pull_request.{kind}s"}
        # One bad name has the whole request refused, and the answer does not say which.
        return {name: cause for one in group for name, cause in (await attempt([one])).items()}

    missing = _absent(names, await forge.had(kind))
    return await attempt(missing) if missing else {}


def _absent(names: Sequence[str], present: Sequence[str]) -> list[str]:
    known = {name.casefold() for name in present}
    return [name for name in names if name.casefold() not in known]


class _Label(Struct):
    name: str


class _Account(Struct):
    login: str


class _Team(Struct):
    slug: str


class _Event(Struct):
    event: str
    label: _Label | None = None
    requested_reviewer: _Account | None = None
    requested_team: _Team | None = None


class _Pull(Struct):
    requested_reviewers: list[_Account] | None = None


@dataclass(frozen=True, slots=True)
class _GitHub:
    api: Api
    project: str
    number: int

    async def had(self, kind: Kind) -> list[str]:
        """By its history, since whoever has reviewed is no longer among those requested."""
        events = await self.api.listing(self._path("issues", "events"), list[_Event])
        if kind == "label":
            return [event.label.name for event in events if event.label]
        users = [e.requested_reviewer.login for e in events if e.requested_reviewer]
        teams = [e.requested_team.slug for e in events if e.requested_team]
        return [*users, *(f"{self._owner}/{team}" for team in teams)]

    async def add_labels(self, names: Sequence[str]) -> Refusals:
        path = self._path("issues", "labels")
        await self.api.call("POST", path, list[_Label], {"labels": names})
        return {}

    async def add_reviewers(self, names: Sequence[str]) -> Refusals:
        refused, users, teams = {}, [], []
        for name in names:
            organization, slash, team = name.partition("/")
            if not slash:
                users.append(name)
            elif organization.casefold() == self._owner.casefold():
                teams.append(team)
            else:
                refused[name] = f"only teams of {self._owner} can review in {self.project}"
        if users or teams:
            path = self._path("pulls", "requested_reviewers")
            fields = {"reviewers": users, "team_reviewers": teams}
            pull = await self.api.call("POST", path, _Pull, fields)
            for name in _absent(users, [user.login for user in pull.requested_reviewers or ()]):
                refused[name] = "GitHub passed over the name. Check that the account exists"
        return refused

    @property
    def _owner(self) -> str:
        return self.project.partition("/")[0]

    def _path(self, noun: str, part: str) -> str:
        return f"/repos/{self.project}/{noun}/{self.number}/{part}"


class _User(Struct):
    id: int
    username: str


class _MergeRequest(Struct):
    labels: list[str]
    # They stay here after their review.
    reviewers: list[_User] | None = None

    def names(self, kind: Kind) -> list[str]:
        return self.labels if kind == "label" else [user.username for user in self.reviewers or ()]


@dataclass(frozen=True, slots=True)
class _GitLab:
    """It drops what it does not allow, and answers as if all were well."""

    api: Api
    project: str
    number: int

    async def had(self, kind: Kind) -> list[str]:
        return (await self._request("GET")).names(kind)

    async def add_labels(self, names: Sequence[str]) -> Refusals:
        refused = {name: "a label on GitLab cannot hold a comma" for name in names if "," in name}
        if whole := [name for name in names if name not in refused]:
            now = await self._request("PUT", {"add_labels": ",".join(whole)})
            cause = "GitLab passed over it. Check that the token's role may create and set labels"
            refused |= dict.fromkeys(_absent(whole, now.labels), cause)
        return refused

    async def add_reviewers(self, names: Sequence[str]) -> Refusals:
        refused, ids = {}, {}
        for name in names:
            if users := await self.api.listing("/users", list[_User], username=name):
                ids[name] = users[0].id
            else:
                refused[name] = "GitLab has no such user, and a group cannot be a reviewer"
        if ids:
            async with self.api.turn():
                # The list is replaced as a whole, and where only one is allowed the first stays.
                present = [user.id for user in (await self._request("GET")).reviewers or ()]
                now = await self._request("PUT", {"reviewer_ids": [*present, *ids.values()]})
            cause = (
                "GitLab passed over the name. A reviewer needs access to the project, and "
                "GitLab Free allows only one"
            )
            refused |= dict.fromkeys(_absent([*ids], now.names("reviewer")), cause)
        return refused

    async def _request(self, method: str, fields: dict[str, object] | None = None) -> _MergeRequest:
        path = f"/projects/{quote(self.project, safe='')}/merge_requests/{self.number}"
        return await self.api.call(method, path, _MergeRequest, fields)
