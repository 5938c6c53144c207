"""The merge queue's time in gate-lengths. `python -m tests.simulation.merges` tabulates it."""

import heapq
from collections.abc import Mapping
from random import Random
from statistics import fmean

from common.domain.mission.mission import Budget, JudgeSpec
from common.domain.protocol import events as e
from tests.simulation.gate import GATE
from tests.simulation.stage import Stage, task

GATE_SECONDS, PROBE_SECONDS = 10.0, 0.1


def merge(changes: int, flaws: Mapping[int, str], judges: int = 1, style: str = "silent") -> Stage:
    """A whole run whose workers take no time. Its clock starts when the base has passed."""
    names = [f"t{number}" for number in range(changes)]
    judge = JudgeSpec(GATE, parallel=16)
    stage = Stage((task(n, n) for n in names), budget=Budget(breaker=changes), judge=judge)
    stage.model.style, stage.model.seconds = style, GATE_SECONDS
    for number, name in enumerate(names):
        stage.work(name, flaws.get(number, ""))
    serve(stage, judges)
    return stage


def serve(stage: Stage, judges: int) -> None:
    busy, merging = [], stage.state.merging
    while stage.state.going:
        while merging.unassigned and len(merging.out) < judges:
            if job := stage.claim_gate():
                result = stage.model.run(job, stage.state.run_spec)
                seconds = PROBE_SECONDS * result.probes if job.tests else GATE_SECONDS
                heapq.heappush(busy, (stage.now + seconds, int(job.id[1:]), job.id, result))
        end, _, job_id, result = heapq.heappop(busy)
        if job_id in merging.out:
            stage.now = stage.model.began = end
            stage.report(e.JobFinished(job_id, result))


def failed(stage: Stage) -> set[int]:
    assert stage.state.ended
    return {int(name[1:]) for name in stage.state.tasks.rows if stage.label(name) != "accepted"}


def gate_lengths(changes: int, bad: set[int], judges: int = 1, style: str = "silent") -> float:
    """The base's run included."""
    stage = merge(changes, dict.fromkeys(bad, "bad"), judges, style)
    assert failed(stage) == bad
    return 1 + stage.now / GATE_SECONDS


if __name__ == "__main__":
    print("changes  bad  failure  judges  mean  most (gate-lengths, over 10 placements)")
    for changes, bad in ((64, 1), (64, 2), (128, 4), (256, 3), (256, 13), (256, 51)):
        rows = (("silent", 1), ("silent", 4), ("silent", 16), ("paths", 1), ("vague", 1))
        for style, judges in rows:
            places = (set(Random(seed).sample(range(changes), bad)) for seed in range(10))
            took = [gate_lengths(changes, chosen, judges, style) for chosen in places]
            print(f"{changes:7} {bad:4}  {style:8} {judges:5} {fmean(took):6.1f} {max(took):5.1f}")
