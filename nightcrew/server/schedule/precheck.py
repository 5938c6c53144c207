"""Asks the mission's own command, in the sandbox and on the base, whether there is work."""

from common import sandbox
from common.base.errors import NightcrewError
from common.bus import access
from common.domain.mission.task import Refused
from nightcrew.host import screen
from nightcrew.project.checking.dry_run import dry_run
from nightcrew.project.project import Project


async def finds_work(project: Project, command: str) -> bool:
    """Raises if it could not look."""
    run_spec, source = project.run_spec, project.run_spec.source
    box = sandbox.choose(
        run_spec.mission.sandbox, screen.say, models=False, secrets=access.secret_files()
    )
    with dry_run(project, "precheck") as (_, pool):
        try:
            async with pool.workspace(run_spec, box, source.base, "clean") as workspace:
                ran = await workspace.run(command, keep_stdout=True)
                # Many programs exit with 1 when they fail, but not without a word on stderr.
                if ran.ok or (ran.code == 1 and not ran.timed_out and not ran.output.strip()):
                    return ran.ok
                rejection = workspace.rejection("precheck", "command", command, ran)
        except Refused as error:
            rejection = error.rejection
    raise NightcrewError(f"{rejection.reason}\n{rejection.output}".rstrip())
