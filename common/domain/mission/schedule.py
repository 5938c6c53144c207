"""The `[schedule]` table of a mission. Its budgets bind every run, and the rest only `serve`."""

from typing import Any

from common.domain.mission.section import Amount, Count, Limit, Section, Text


class ScheduleSpec(Section, frozen=True):
    cron: Text | None = None
    # True for as soon as it is served, or a time.
    once: bool | Text = False
    timezone: Text = "UTC"
    # How late a window may still start. Unset: however late.
    catch_up: str | None = None
    branch: Text | None = None
    poll: str = "1m"
    webhook_secret_env: Text | None = None
    precheck: Text | None = None
    daily_usd: Amount | None = None
    monthly_usd: Amount | None = None
    daily_tokens: Limit | None = None
    monthly_tokens: Limit | None = None
    # Missions that name the same pool spend from it together. Default: the mission's name.
    pool: Text | None = None
    heartbeat_url_env: Text | None = None
    shadow: bool = False
    workers: Count = 4

    def budgets(self, mission: str) -> "ScheduleSpec | None":
        """Only what concerns the ceilings across runs, if there are any."""
        limits: dict[str, Any] = self.spans()
        kept = ScheduleSpec(timezone=self.timezone, pool=self.pool or mission, **limits)
        return kept if limits else None

    def spans(self) -> dict[str, float]:
        """The ceilings that reach across runs, by their keys."""
        keys = ("daily_usd", "monthly_usd", "daily_tokens", "monthly_tokens")
        return {key: limit for key in keys if (limit := getattr(self, key)) is not None}
