"""A process that reads only an older format of the log gets no job.

The run waits minutes for a newer one, so this drives the core with a clock of its own.
"""

from common.domain.protocol.events import FORMAT
from common.domain.protocol.requests import Claim, LetGo
from planner.rules.request_handlers import UPGRADE_SECONDS, answer
from tests.simulation.stage import Stage, task


def test_an_older_process_gets_no_job_and_the_run_says_so_if_no_other_comes():
    stage = Stage([task("t1", "f1")])
    stage.work("t1")
    (job,) = stage.state.merging.unassigned
    claim = Claim("claim", job, stage.state.jobs.all[job].ticket, "judge-7", 1, 0)

    stage.turn(claim)
    assert answer(stage.state, claim) == LetGo(obsolete=False)
    assert job in stage.state.merging.unassigned
    assert not stage.state.stopped

    stage.wait(UPGRADE_SECONDS)
    stage.turn(claim)
    assert stage.state.stopped.reason == (
        f"judge-7 reads format 1, and this run is stored in format {FORMAT}. "
        "Upgrade nightcrew in every role"
    )
