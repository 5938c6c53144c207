"""A thousand agents that mostly wait for a model, whose replies are streamed over that time."""

import resource
from collections.abc import Iterator

from benchmarks import stage
from benchmarks.figure import Figure
from tests.loopback import Provider, call, say

AGENTS, CALLS, CALL_SECONDS = 1000, 10, 20.0
FILES = 20


def measure() -> Iterator[Figure]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    alone, crowd = run(1, 2), run(AGENTS, CALL_SECONDS)
    work, ideal = f"{AGENTS:,} agents, {CALLS} calls of {CALL_SECONDS:.0f} s", CALLS * CALL_SECONDS
    yield Figure(
        f"{work}: share of ideal",
        f"{crowd.seconds:.1f} s",
        f"ideal, {ideal:.0f} s",
        100 * ideal / crowd.seconds,
        80,
        "%",
        at_least=True,
    )
    yield Figure(
        f"{work}: memory each",
        f"{crowd.peak_mb:.0f} MB in all",
        f"one agent, {alone.peak_mb:.0f} MB",
        (crowd.peak_mb - alone.peak_mb) / (AGENTS - 1),
        2,
        " MB",
    )


def run(agents: int, seconds: float) -> stage.Timed:
    """Every call but the last runs a command that changes the agent's own new file."""

    def script(seen):
        if seen.step == CALLS - 1:
            return say("Done.").over(seconds)
        command = f"echo step {seen.step} >> $NIGHTCREW_TASK_ID.out"
        return call("bash", command=command).over(seconds)

    tasks = [
        {"id": f"a{n}", "title": f"Write a{n}.out", "paths": [f"a{n}.out"]} for n in range(agents)
    ]
    with stage.repository(FILES, 0) as project, Provider() as provider:
        stage.mission(
            project,
            planner=project.task_file(*tasks),
            worker={"model": project.model(provider, "agent", script)},
            budget={"usd": 10_000},
        )
        timed = stage.run(project, "--workers", agents, accepted=agents)
        assert len(provider.requests) == agents * CALLS
        return timed
