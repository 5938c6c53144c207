"""A book with no venue, and the clock passed in."""

from datetime import UTC, datetime

from common.domain.mission.mission import Budget, JudgeSpec, Mission, PlannerSpec, Rung
from common.domain.mission.schedule import ScheduleSpec
from nightcrew.runs.schedules.schedule_state import (
    Money,
    ScheduleState,
    Settled,
    TriggerEvent,
    WindowOpened,
)
from nightcrew.server.schedule.decide import decide

DAY = 86400


def at(text):
    return datetime.fromisoformat(f"2030-{text}Z").timestamp()


def noon():
    """A zone whose day does not end during the test."""
    return f"Etc/GMT{datetime.now(UTC).hour - 12:+}"


def mission(name="job", usd=None, **schedule):
    return Mission(
        name=name,
        goal="Tidy.",
        planner=PlannerSpec(glob="*"),
        worker=(Rung(model="m") if usd else Rung(command="true"),),
        judge=JudgeSpec(gate="true"),
        budget=Budget(usd=usd),
        schedule=ScheduleSpec(**schedule),
    )


class Desk(ScheduleState):
    def turn(self, mission, now, me="a", dead=None, read_at=0.0):
        while line := decide(self, mission, now, me, dead, read_at):
            self.enter(line)
        return {key: window.state for key, window in self.pages[mission.name].windows.items()}

    def finish(self, now, name="job", outcome="succeeded", usd=0.0):
        spent = None if usd is None else Money(usd, 0)
        self.enter(Settled(name, self.pages[name].running.key, now, outcome, spent=spent))

    def event(self, key, now, name="job"):
        self.enter(WindowOpened(name, key, now, event=TriggerEvent(key)))
