"""Many trivial tasks, beside what a person would write in the shell."""

from collections.abc import Iterator
from statistics import median

from benchmarks import stage
from benchmarks.figure import Figure

FILES, TASKS, ROUNDS = 2000, 500, 3

_TASK = 'sed -i s/old/new/ "$f"; grep -q new "$f"; git commit -qam "$f"'
SERIAL = f"git ls-files '*.todo' | while read -r f; do {_TASK}; done"


def measure() -> Iterator[Figure]:
    ours, serial = [], []
    for _ in range(ROUNDS):
        with stage.repository(FILES, TASKS) as project:
            stage.mission(project)
            ours.append(stage.run(project, accepted=TASKS).seconds)
        with stage.repository(FILES, TASKS) as project:
            serial.append(stage.shell(project, SERIAL))
    took, work = median(ours), f"{TASKS} tasks in {FILES:,} files"
    measured = f"{took:.1f} s, or {TASKS / took * 3600:,.0f} commits an hour"
    loop = median(serial)
    yield Figure(f"{work}: time", measured, f"serial loop, {loop:.1f} s", took / loop, 2)
