"""One served mission's place at the schedule log, which all of its duties share."""

from collections.abc import Callable

from nightcrew.host import screen
from nightcrew.runs.schedules.schedule_log import ScheduleLog
from nightcrew.runs.schedules.schedule_state import Claimed, Line, Settled, WindowOpened
from nightcrew.server.schedule.served import Served


class ScheduleHandle:
    def __init__(self, served: Served, schedule_log: ScheduleLog) -> None:
        self.served, self.schedule_log = served, schedule_log
        self.name, self.me = served.name, schedule_log.store.me
        self.page = schedule_log.schedules.pages[served.name]

    async def write(self, choose: Callable[[], Line | None]) -> bool:
        """As `ScheduleLog.write`, and says on the terminal what was written."""
        match line := await self.schedule_log.write(choose):
            case WindowOpened():
                screen.say(f"{self.name}: window {line.key} opens.")
            case Claimed():
                screen.say(f"{self.name}: window {line.key} runs here.")
            case Settled():
                screen.say(f"{self.name}: window {line.key}: {line.outcome}. {line.detail}")
            case _:
                pass
        return line is not None
