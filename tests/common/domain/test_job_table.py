"""How many of a run's jobs stand on the queues that it shares with other runs."""

from collections import Counter, deque

from common.domain.mission.task import Rejection
from common.domain.protocol.jobs import Failed
from tests.simulation.stage import Stage, task


def run_of(tasks):
    return Stage(task(f"t{n}", f"f{n}") for n in range(tasks))


def test_the_line_grows_with_the_jobs_that_run_and_the_depth_stays_true():
    stage, posted = run_of(500), []
    for _ in range(6):
        line = stage.state.jobs.take_postable()
        posted.append(len(line))
        for job_row in line:
            stage.claim(job_row.id)

    assert posted == [2, 4, 7, 11, 17, 25]
    assert stage.state.jobs.depth["work"] == 500 - sum(posted)


def test_a_run_that_comes_late_to_a_full_fleet_soon_has_a_fair_share():
    queue, slots, turns = deque(), deque(), []
    runs = {"huge": run_of(1500)}
    for turn in range(900):
        if turn == 200:
            runs["late"] = run_of(600)
        for name, stage in runs.items():
            queue.extend((name, job_row.id) for job_row in stage.state.jobs.take_postable())
        if len(slots) == 40:
            name, job = slots.popleft()
            runs[name].state.jobs.finish(
                runs[name].state.jobs.all[job], Failed(Rejection("check", ""))
            )
        name, job = queue.popleft()
        runs[name].claim(job)
        slots.append((name, job))
        turns.append(name)

    assert turns.index("late") <= 200 + 40
    assert Counter(turns[-200:])["late"] >= 80
