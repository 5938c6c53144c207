"""Watches a served mission's branch, and opens a window when it has moved."""

import time

from common.base.errors import NightcrewError
from common.base.home import home
from common.base.text import one_line
from common.base.threads import blocking
from common.domain.mission.mission import seconds
from common.git.remote import Remote
from nightcrew.project.project import remote_of, repository_of
from nightcrew.runs.schedules import times
from nightcrew.runs.schedules.schedule_state import Settled
from nightcrew.server.schedule import decide
from nightcrew.server.schedule.schedule_handle import Desk


class Lookout:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._polled = desk, -float("inf")

    async def poll(self) -> None:
        desk, spec = self._desk, self._desk.served.spec
        if not (branch := spec.branch) or time.monotonic() - self._polled < seconds(spec.poll):
            return
        self._polled = time.monotonic()
        try:
            commit = await self._tip(branch)
        except (NightcrewError, OSError) as error:
            # One a day, however often it looks.
            key, why = f"branch-{times.stamp(time.time())[:8]}", one_line(str(error), 600)
            line = Settled(desk.name, key, time.time(), "could_not_look", why)
            await desk.write(lambda: None if key in desk.page.windows else line)
        else:
            await desk.write(
                lambda: decide.on_commit(desk.page, desk.name, branch, commit, time.time())
            )

    async def _tip(self, branch: str) -> str:
        file, mission = self._desk.served.file, self._desk.served.mission
        if url := remote_of(file, mission):
            commit = await Remote(home(), url).branch(branch)
        else:
            commit = await blocking(lambda: repository_of(file, mission).branch(branch))
        if commit is None:
            raise NightcrewError(f"There is no branch {branch}. Correct schedule.branch.")
        return commit
