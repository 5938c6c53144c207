"""Counts gate runs. `python -m tests.simulation.merges` tries every place for two bad changes."""

from collections.abc import Collection
from itertools import combinations

from common.mission import Budget
from tests.simulation.stage import Stage, task

# Over how many seconds the changes arrive.
PACES = (0, 5, 60, 300)


def gate_runs(changes: int, bad: Collection[int], seconds: float = 0) -> int:
    """The base's run included. The gate takes no time, which leaves batches the least to fill."""
    names = [f"t{number}" for number in range(changes)]
    stage = Stage((task(name, name) for name in names), budget=Budget(breaker=changes))
    for number, name in enumerate(names):
        if seconds:
            stage.wait(seconds / changes)
            stage.gate()
        stage.work(name, *["bad"] * (number in bad))
        stage.gate()
    assert stage.state.ended
    expected = ["failed" if number in bad else "accepted" for number in range(changes)]
    assert [stage.label(name) for name in names] == expected
    return len(stage.state.merging.durations)


if __name__ == "__main__":
    for pace in PACES:
        runs = {bad: gate_runs(64, bad, pace) for bad in combinations(range(64), 2)}
        worst, mean = max(runs, key=runs.__getitem__), sum(runs.values()) / len(runs)
        print(f"over {pace} s: at most {runs[worst]} gate runs, for {worst}; {mean:.1f} on average")
