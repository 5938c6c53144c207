"""What the `[schedule]` table must satisfy beyond the types of its keys."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

from common.domain.mission.mission import Mission
from common.domain.mission.schedule import ScheduleSpec
from nightcrew.project.inputs import variables
from nightcrew.project.inputs.flaw import Flaw, nearest, quoted

# A run's name is the mission's and a window's, and must still fit a branch.
LONGEST_NAME, MOST_NAME_BYTES = 80, 230

_NOT_A_BRANCH = re.compile(r"[\s~^:?*\[\\]|\.\.|@\{|^[-/]|[/.]\Z")


def check(mission: Mission, spec: ScheduleSpec) -> None:
    if not (spec.cron or spec.once or spec.branch or spec.webhook_secret_env):
        raise Flaw(
            ("schedule",),
            '[schedule] does not say when to run. Set cron = "0 2 * * *", once, branch or '
            "webhook_secret_env.",
        )
    if len(mission.name) > LONGEST_NAME or len(mission.name.encode()) > MOST_NAME_BYTES:
        fault = "name leaves no room for a window's in the branch."
        raise Flaw(("name",), f"{fault} Keep it within {LONGEST_NAME} characters.")
    _check_times(spec)
    if spec.branch and (_NOT_A_BRANCH.search(spec.branch) or not spec.branch.isprintable()):
        raise _flaw("branch", spec.branch, 'which is not one branch. Write it like "main".')
    for key in ("webhook_secret_env", "heartbeat_url_env"):
        if (name := getattr(spec, key)) and not variables.is_name(name):
            # The value is not repeated, as it may be the secret itself.
            fault = f"schedule.{key} takes the name of an environment variable."
            raise Flaw(("schedule", key), f"{fault} Export the value, and write its name here.")
        if name in mission.sandbox.env:
            fault = f"sandbox.env names {name}, which would give commands this secret."
            raise Flaw(("schedule", key), f"{fault} Remove it there.")
    if spec.pool and not spec.spans():
        raise _flaw("pool", spec.pool, "but no limit is set. Add one, such as daily_usd = 20.")


def _check_times(spec: ScheduleSpec) -> None:
    try:
        ZoneInfo(spec.timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        zones = sorted(z for z in available_timezones() if "/" in z and "Etc/" not in z)
        city = next((z for z in zones if z.lower().endswith(f"/{spec.timezone.lower()}")), None)
        like = city or nearest(spec.timezone, zones, cutoff=0.8) or "Europe/Berlin"
        fix = f'which is no time zone. Write it like "{like}".'
        raise _flaw("timezone", spec.timezone, fix) from None
    if spec.cron:
        try:
            next(CronSim(spec.cron, datetime.now(UTC)))
        except (CronSimError, StopIteration, ValueError) as error:
            cause = str(error).lower() or "it never comes"
            fix = 'Write minute, hour, day, month and weekday, like "0 2 * * *".'
            raise _flaw("cron", spec.cron, f"which cannot be used: {cause}. {fix}") from None
    if isinstance(spec.once, str):
        try:
            sensible = 1970 < datetime.fromisoformat(spec.once).year < 9999
        except ValueError:
            sensible = False
        if not sensible:
            fix = 'which is not a time. Write true, or a time like "2030-03-01 02:00".'
            raise _flaw("once", spec.once, fix)
    if spec.cron and spec.once:
        raise Flaw(("schedule", "once"), "schedule.cron and once are both set. Keep one.")


def _flaw(key: str, value: str, rest: str) -> Flaw:
    return Flaw(("schedule", key), f"schedule.{key} is {quoted(value)}, {rest}")
