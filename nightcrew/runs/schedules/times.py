"""When a schedule's windows end, and where its days and months begin."""

from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from common.domain.mission.schedule import ScheduleSpec


def ends_after(spec: ScheduleSpec, moment: float) -> Iterator[float]:
    if spec.cron:
        for end in CronSim(spec.cron, datetime.fromtimestamp(moment, ZoneInfo(spec.timezone))):
            # Around a change of the clocks, the library can step back or give one moment twice.
            if end.timestamp() > moment:
                yield (moment := end.timestamp())


def appointed(spec: ScheduleSpec) -> float | None:
    """The time that `once` names."""
    if isinstance(spec.once, bool):
        return None
    named = datetime.fromisoformat(spec.once)
    return named.replace(tzinfo=named.tzinfo or ZoneInfo(spec.timezone), microsecond=0).timestamp()


def start_of(span: str, spec: ScheduleSpec, now: float) -> float:
    """Of the day or the month, for a key such as `daily_usd`."""
    local = datetime.fromtimestamp(now, ZoneInfo(spec.timezone))
    day = local.day if span.startswith("daily") else 1
    return datetime(local.year, local.month, day, tzinfo=local.tzinfo).timestamp()


def stamp(moment: float) -> str:
    """In UTC, so that it names one moment whatever the zone is edited to."""
    return datetime.fromtimestamp(moment, UTC).strftime("%Y%m%dT%H%M%SZ")
