"""A task in a large repository, beside one `git status` there."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks import stage
from benchmarks.figure import Figure
from tests.project import wait_until

FILES, TASKS, WARM_UP = 50_000, 600, 200


def measure() -> Iterator[Figure]:
    """From the task after the warm-up until the last has landed, so gate runs are counted."""
    with stage.repository(FILES, TASKS) as project:
        status = median(stage.shell(project, "git status >/dev/null") for _ in range(9))
        trace = project.shared / "trace"
        stage.mission(
            project,
            worker={"command": f"{stage.EDIT}; echo >> {trace}"},
            sandbox={"kind": "bubblewrap", "write": [str(project.shared)]},
        )
        started = project.start("run", "--json")
        wait_until(lambda: len(project.trace()) >= WARM_UP, "the warm-up", 900)
        began, warm = time.monotonic(), len(project.trace())
        wait_until(lambda: started.err.count("landed as") >= TASKS, "the last task", 900)
        each = (time.monotonic() - began) / (TASKS - warm)
        assert len(started.finish(0).paths("accepted")) == TASKS
    baseline = f"`git status`, {status * 1000:.0f} ms"
    yield Figure(f"A task in {FILES:,} files", f"{each * 1000:.0f} ms", baseline, each / status, 4)
