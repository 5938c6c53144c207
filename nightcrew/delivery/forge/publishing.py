"""Brings a forge to hold one pull request for a proposal, whoever else tries and whoever dies.

Every try begins with a look at the forge. Opening is also claimed in the run's log first, since
a forge's own check for duplicates can miss two requests that arrive together.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from common.base.errors import NightcrewError
from common.base.text import duration
from common.bus.connection import Overtaken
from common.bus.journal import Journal
from nightcrew.delivery.forge.api import LONGEST_PAUSE, REQUEST_SECONDS
from nightcrew.delivery.forge.body import Proposal, body, is_withdrawn, marks, title
from nightcrew.delivery.forge.errors import BranchUnseen, Declined, Silent, Unsettled
from nightcrew.delivery.forge.forges import Forge, ForgePullRequest
from nightcrew.host import screen

T = TypeVar("T")

TRIES = 4
FIRST_PAUSE = 0.5
# By then the request of whoever made a claim is over, even if they were killed.
CLAIM_SECONDS = REQUEST_SECONDS + 5
# GitLab can take half a minute to see a branch that was pushed.
BRANCH_SECONDS, LONGEST_BRANCH_PAUSE = 90.0, 5.0
_LOOK_SECONDS = 0.1
_CLAIMED, _RELEASED = b"claimed", b"released"


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """`attempt` must look before it changes anything."""
    number = 0
    while True:
        number += 1
        try:
            return await attempt()
        except Unsettled as error:
            pause = FIRST_PAUSE * number**2 if error.pause is None else error.pause
            if pause > LONGEST_PAUSE:
                raise NightcrewError(f"{error}. Wait for {duration(pause)}") from None
            if number == TRIES:
                raise NightcrewError(f"{error}, {TRIES} times. Wait for it to recover") from None
            screen.say(f"{error}. Looking again in {duration(pause)}.")
            await asyncio.sleep(pause)


async def revise(
    forge: Forge, found: ForgePullRequest, revised: Callable[[str], str]
) -> ForgePullRequest:
    """Change the body of one that is open."""
    if found.state != "open" or revised(found.body) == found.body:
        return found
    async with forge.turn():
        # A person may have edited it during the wait.
        now = next((p for p in await forge.find(found.branch) if p.number == found.number), found)
        return await forge.rewrite(now.number, revised(now.body)) if now.state == "open" else now


def holds(pull: ForgePullRequest, head: str, work: str) -> bool:
    """Closing one that was withdrawn says nothing about its change."""
    return not is_withdrawn(pull.body) and (pull.head == head or marks(pull.body)[1] == work)


class Publisher:
    def __init__(self, forge: Forge, claims: Journal, proposal: Proposal) -> None:
        self._forge, self._claims, self._proposal = forge, claims, proposal

    async def look(self) -> ForgePullRequest | None:
        """The one that is open, or else one for the same work that a person has settled."""
        proposal = self._proposal
        found = await self._forge.find(proposal.branch)
        same = (p for p in found if holds(p, proposal.head, proposal.work))
        return next((p for p in found if p.state == "open"), None) or next(same, None)

    async def file(self, base: Callable[[], Awaitable[str]], *, draft: bool) -> ForgePullRequest:
        """The branch must have been pushed."""
        deadline, pause = None, FIRST_PAUSE
        while True:
            try:
                return await self._file(base, draft)
            except BranchUnseen as error:
                if deadline is None:
                    deadline = time.monotonic() + BRANCH_SECONDS
                    screen.say(f"{error} yet. Waiting for up to {duration(BRANCH_SECONDS)}.")
                if time.monotonic() >= deadline:
                    raise NightcrewError(
                        f"{error}, {duration(BRANCH_SECONDS)} after it was pushed. If the push "
                        "went to another project, such as a fork, name that one in "
                        "pull_request.project. Otherwise wait until GitLab shows the branch"
                    ) from None
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_BRANCH_PAUSE)

    async def _file(self, base: Callable[[], Awaitable[str]], draft: bool) -> ForgePullRequest:
        waited_for = None
        while True:
            # Read before the look, so that a claim made and released since then is noticed.
            position, records = await self._claims.read()
            if found := await self.look():
                return await self.update(found)
            if records and records[-1] == _CLAIMED and position != waited_for:
                await self._wait_beyond(position)
                waited_for = position
                continue
            onto = await base()
            with suppress(Overtaken):
                # The wait for a turn can be longer than a claim lasts.
                async with self._forge.turn():
                    claim = await self._claims.append(_CLAIMED, position)
                    return await self._open(onto, claim, draft)

    async def update(self, found: ForgePullRequest) -> ForgePullRequest:
        return await revise(self._forge, found, partial(body, self._proposal, self._forge.limit))

    async def _open(self, base: str, claim: int, draft: bool) -> ForgePullRequest:
        forge, proposal = self._forge, self._proposal
        text = body(proposal, forge.limit)
        try:
            opened = await forge.open(proposal.branch, base, title(proposal), text, draft=draft)
        except NightcrewError as error:
            # After silence the forge may still be at work, so the claim is left to run out.
            if not isinstance(error, Silent):
                await self._release(claim)
            if isinstance(error, Declined) and "already exists" in str(error):
                raise Unsettled("The forge has a pull request that it does not list yet") from None
            raise
        await self._release(claim)
        return opened

    async def _release(self, claim: int) -> None:
        with suppress(Overtaken):
            await self._claims.append(_RELEASED, claim)

    async def _wait_beyond(self, position: int) -> None:
        deadline = time.monotonic() + CLAIM_SECONDS
        while time.monotonic() < deadline and (await self._claims.read())[0] == position:
            await asyncio.sleep(_LOOK_SECONDS)
