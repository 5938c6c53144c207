"""How often the gate runs to find the bad changes, beside the least that any method could need."""

import math
from collections.abc import Iterator
from random import Random

from benchmarks import stage
from benchmarks.figure import Figure

CHANGES = 256


def measure() -> Iterator[Figure]:
    for percent in (0, 1, 5, 20):
        bad = round(CHANGES * percent / 100)
        with stage.repository(CHANGES, CHANGES) as project:
            chosen = Random(percent).sample(project.git("ls-files").split(), bad)
            project.commit(dict.fromkeys(chosen, "old and bad\n"))
            stage.mission(project, judge={"gate": "! grep -rq 'new and bad' src"})
            runs = stage.run(project, accepted=CHANGES - bad).summary["gate_runs"]
        bound = math.log2(math.comb(CHANGES, bad)) + 1
        work = f"{CHANGES} changes, {bad} bad: gate runs"
        yield Figure(work, f"{runs} runs", f"bound, {bound:.1f}", runs, 1.5 * bound + 4, "")
