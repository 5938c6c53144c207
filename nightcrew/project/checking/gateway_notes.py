"""What `nightcrew check` says of a mission's agent programs."""

from collections.abc import Iterator

from common.domain.mission.mission import Mission


def describe_gateway(mission: Mission) -> Iterator[str]:
    yield "Gateway: a worker with via gets a token in place of the key, and its calls are budgeted."
    yield "A program cannot resume: after a kill, a pause or a stop, its attempt is paid for again."
    if mission.sandbox.network:
        yield "Warning: sandbox.network is true, so the program can also reach any other address."
    if (mission.budget.tool_calls, mission.budget.task.tool_calls) != (None, None):
        yield "Warning: a program runs its own tools, so tool_calls does not count them."
