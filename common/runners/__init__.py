"""The test runners whose output nightcrew reads, and whose tests it can run again."""

from common.runners.cargo import Cargo
from common.runners.go import Go
from common.runners.jest import Jest
from common.runners.node import Node
from common.runners.pytest import Pytest
from common.runners.runner import Failure, Results, Runner, Site
from common.runners.unittest import Unittest
from common.runners.vitest import Vitest
from common.text import uncoloured

__all__ = ["RUNNERS", "Failure", "Results", "Runner", "Site", "read_any"]

RUNNERS: tuple[Runner, ...] = (Pytest(), Unittest(), Jest(), Vitest(), Node(), Go(), Cargo())


def read_any(output: str, site: Site) -> Results:
    """What the output says, whichever runners printed it. Plain TAP is read as Node's is."""
    results, output = Results(), uncoloured(output)
    for runner in RUNNERS:
        if any(sign in output for sign in runner.signs):
            results.include(runner.read(output, site))
    return results
