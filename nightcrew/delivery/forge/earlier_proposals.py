"""What became of the same change when an earlier window of a schedule proposed it.

A project's closed pull requests are too many to list, so each change has a journal of the branches
that it was proposed from. The forge is then asked about those.
"""

import hashlib
from functools import partial

import msgspec

from common.base.record import Record
from common.bus.journal import add_once
from nightcrew.delivery.forge.body import Proposal, marks
from nightcrew.delivery.forge.forges import Forge, ForgePullRequest
from nightcrew.delivery.forge.publishing import holds, patiently
from nightcrew.host.schedule_store import ScheduleStore


class _Proposed(Record, frozen=True):
    branch: str
    base: str
    head: str


class EarlierProposals:
    def __init__(self, store: ScheduleStore, destination: str, proposal: Proposal) -> None:
        """`destination` tells apart all the places that a change can be proposed for."""
        digest = hashlib.sha256(f"{destination} {proposal.work}".encode()).hexdigest()
        self._journal, self._work = store.journal(f"proposed.{digest[:24]}"), proposal.work
        self._mine = _Proposed(proposal.branch, proposal.report.base, proposal.head)

    async def binding(self, forge: Forge) -> ForgePullRequest | None:
        """The pull request that makes another one needless or unwanted."""
        for other in await patiently(forge.waiting):
            if marks(other.body)[1] == self._work and other.branch != self._mine.branch:
                return other
        for record in reversed((await self._journal.read())[1]):
            earlier = msgspec.json.decode(record, type=_Proposed)
            for other in await patiently(partial(forge.find, earlier.branch)):
                if holds(other, earlier.head, self._work):
                    # On a newer base, what was merged has been undone and is needed again.
                    again = other.state == "merged" and earlier.base != self._mine.base
                    return None if again else other
        return None

    async def note(self) -> None:
        """Before the opening, which its maker may not outlive."""
        await add_once(self._journal, msgspec.json.encode(self._mine))
