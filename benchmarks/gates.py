"""How long a migration takes, in gate-lengths: the time of one run of its gate by hand."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from benchmarks import faker_migration, fleet, stage
from benchmarks.figure import Figure
from benchmarks.migration import Migration
from benchmarks.suites import misleading, silent, telling
from tests.project import Project


@dataclass(frozen=True)
class Case:
    work: str
    prepare: Callable[[Project], Migration]
    target: float
    # The judge processes of a fleet. With none, the run is local.
    judges: int = 0

    def measure(self) -> Iterator[Figure]:
        with stage.empty() as project, ExitStack() as resources:
            migration = self.prepare(project)
            by_hand = stage.shell(project, f"exec >/dev/null; {migration.gate}")
            command = ["run"]
            if self.judges:
                url = resources.enter_context(fleet.serving(project, self.judges))
                command = ["submit", "--nats", url, "--wait"]
            began = time.monotonic()
            started = project.start(*command, "--json")
            started.process.wait()
            took = time.monotonic() - began
            done = started.finish(1 if migration.culprits else 0)
            migration.verify(project, done)
        gate_runs, probe_runs = done.json["gate_runs"], done.json["probe_runs"]
        measured = f"{took:.0f} s; gate runs: {gate_runs}, probes: {probe_runs}"
        yield Figure(self.work, measured, f"the gate, {by_hand:.1f} s", took / by_hand, self.target)


CASES = {
    "pytest-128": Case(
        "128 changes, 4 bad, a 12 s pytest suite",
        partial(telling, changes=128, bad=4, seconds=12),
        target=4,
    ),
    "pytest-256": Case(
        "256 changes, 13 bad, a 30 s pytest suite",
        partial(telling, changes=256, bad=13, seconds=30),
        target=5,
    ),
    "misleading": Case(
        "64 changes, 2 bad and a pair, misleading evidence",
        partial(misleading, changes=64, bad=2, seconds=12),
        target=7,
    ),
    "silent": Case(
        "128 changes, 4 bad, a silent gate, `parallel = 16`",
        partial(silent, changes=128, bad=4, seconds=10, parallel=16),
        target=9,
    ),
    "all-good": Case(
        "128 good changes, a 20 s gate, `parallel = 2`",
        partial(silent, changes=128, bad=0, seconds=20, parallel=2),
        target=1.5,
    ),
    **{
        f"fleet-{judges}": Case(
            f"256 changes, 13 bad, a silent gate, a fleet of {judges}",
            partial(silent, changes=256, bad=13, seconds=5),
            target,
            judges,
        )
        for judges, target in ((1, 92), (4, 36), (16, 14))
    },
    "faker": Case("Faker's 751 files, 1 bad", faker_migration.prepare, target=5),
}
