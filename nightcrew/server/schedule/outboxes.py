"""The outboxes for the notices of a mission's schedule. Each of its runs has one of its own.

An outbox is read whole, so each month has a new one.
"""

from collections.abc import Sequence
from datetime import UTC, datetime

from common.domain.mission.mission import Channel
from nightcrew.delivery.notify.outbox import Outbox
from nightcrew.host.folder import slug
from nightcrew.host.schedule_store import ScheduleStore

MONTHS_LISTED = 12


def month_of(moment: float) -> int:
    day = datetime.fromtimestamp(moment, UTC)
    return day.year * 12 + day.month - 1


def outbox_at(
    store: ScheduleStore, mission: str, month: int, routes: Sequence[Channel] = ()
) -> Outbox:
    name = f"outbox-{slug(mission)}-{month // 12}{month % 12 + 1:02}"
    return Outbox(store.journal(name), routes)


def recent_outboxes(store: ScheduleStore, mission: str, now: float) -> list[Outbox]:
    """Oldest first."""
    ago = reversed(range(MONTHS_LISTED))
    return [outbox_at(store, mission, month_of(now) - months) for months in ago]
