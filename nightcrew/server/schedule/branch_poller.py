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
from nightcrew.server.schedule.schedule_handle import ScheduleHandle


class BranchPoller:
    def __init__(self, handle: ScheduleHandle) -> None:
        self._handle, self._polled = handle, -float("inf")

    async def poll(self) -> None:
        handle, spec = self._handle, self._handle.served.spec
        if not (branch := spec.branch) or time.monotonic() - self._polled < seconds(spec.poll):
            return
        self._polled = time.monotonic()
        try:
            commit = await self._tip(branch)
        except (NightcrewError, OSError) as error:
            # One a day, however often it looks.
            key, why = f"branch-{times.stamp(time.time())[:8]}", one_line(str(error), 600)
            line = Settled(handle.name, key, time.time(), "could_not_look", why)
            await handle.write(lambda: None if key in handle.page.windows else line)
        else:
            await handle.write(
                lambda: decide.on_commit(handle.page, handle.name, branch, commit, time.time())
            )

    async def _tip(self, branch: str) -> str:
        file, mission = self._handle.served.file, self._handle.served.mission
        if url := remote_of(file, mission):
            commit = await Remote(home(), url).branch(branch)
        else:
            commit = await blocking(lambda: repository_of(file, mission).branch(branch))
        if commit is None:
            raise NightcrewError(f"There is no branch {branch}. Correct schedule.branch.")
        return commit
