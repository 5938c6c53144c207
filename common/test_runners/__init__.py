"""The test runners whose output nightcrew reads, and whose tests it can run again."""

from common.base.text import uncoloured
from common.test_runners.cargo import Cargo
from common.test_runners.go import Go
from common.test_runners.jest import Jest
from common.test_runners.node import Node
from common.test_runners.pytest import Pytest
from common.test_runners.runner import Failure, Results, Runner, RunnerContext
from common.test_runners.unittest import Unittest
from common.test_runners.vitest import Vitest

__all__ = ["RUNNERS", "Failure", "Results", "Runner", "RunnerContext", "read_any"]

RUNNERS: tuple[Runner, ...] = (Pytest(), Unittest(), Jest(), Vitest(), Node(), Go(), Cargo())


def read_any(output: str, context: RunnerContext) -> Results:
    """What the output says, whichever runners printed it. Plain TAP is read as Node's is."""
    results, output = Results(), uncoloured(output)
    for runner in RUNNERS:
        if any(sign in output for sign in runner.signs):
            results.include(runner.read(output, context))
    return results
