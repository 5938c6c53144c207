"""How long a person waits for the first sign of life."""

import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

from benchmarks import stage
from benchmarks.figure import Figure
from tests.project import BIN

FILES, ROUNDS = 2000, 5


def measure() -> Iterator[Figure]:
    with stage.repository(1, 1) as project:

        def timed(*argv: object) -> float:
            began = time.monotonic()
            subprocess.run(argv, env=project.env, check=True, stdout=subprocess.DEVNULL)
            return time.monotonic() - began

        pairs = [
            (timed(BIN / "nightcrew", "--help"), timed(sys.executable, "-c", "pass"))
            for _ in range(21)
        ]
    ours, bare = (median(times) * 1000 for times in zip(*pairs, strict=True))
    yield Figure("`--help`", f"{ours:.0f} ms", f"`python -c pass`, {bare:.0f} ms", ours / bare, 8)
    first = median(_first_task() for _ in range(ROUNDS))
    yield Figure(
        f"First task running, in {FILES:,} files", f"{first:.2f} s", "none", first, 1.5, " s"
    )


def _first_task() -> float:
    with stage.repository(FILES, 1) as project:
        stage.mission(
            project,
            worker={"command": f"date +%s.%N >> {project.shared}/trace; {stage.EDIT}"},
            sandbox={"kind": "bubblewrap", "write": [str(project.shared)]},
        )
        began = time.time()
        stage.run(project, accepted=1)
        return float(project.trace()[0]) - began
