"""One served mission's place at the book, which all of its duties share."""

from collections.abc import Callable

from nightcrew.host import screen
from nightcrew.runs.schedules.schedule_log import Clerk
from nightcrew.runs.schedules.schedule_state import Claimed, Line, Opened, Settled
from nightcrew.server.schedule.served import Served


class Desk:
    def __init__(self, served: Served, clerk: Clerk) -> None:
        self.served, self.clerk = served, clerk
        self.name, self.me = served.name, clerk.venue.me
        self.page = clerk.book.pages[served.name]

    async def write(self, choose: Callable[[], Line | None]) -> bool:
        """As the clerk does, and says on the terminal what was written."""
        match line := await self.clerk.write(choose):
            case Opened():
                screen.say(f"{self.name}: window {line.key} opens.")
            case Claimed():
                screen.say(f"{self.name}: window {line.key} runs here.")
            case Settled():
                screen.say(f"{self.name}: window {line.key}: {line.outcome}. {line.detail}")
            case _:
                pass
        return line is not None
