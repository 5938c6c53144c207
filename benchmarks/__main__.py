"""Measures the parts that are named. With no names: all, and the docs get the figures."""

import argparse
import sys

from benchmarks import (
    agents,
    gates,
    gateway,
    growth,
    large,
    page,
    repositories,
    startup,
    throughput,
)

PARTS = {
    "throughput": throughput.measure,
    "agents": agents.measure,
    **{name: case.measure for name, case in gates.CASES.items()},
    "gateway": gateway.measure,
    "growth": growth.measure,
    "large": large.measure,
    "repositories": repositories.measure,
    "startup": startup.measure,
}
GROUPS = {"gates": list(gates.CASES)}
NAMES = [*PARTS, *GROUPS]

parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
parser.add_argument("--publish", action="store_true", help="update these parts' rows in the docs")
options = parser.parse_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"there is no benchmark {unknown.pop()}; choose from {', '.join(NAMES)}")

figures = []
for part in [part for name in options.names for part in GROUPS.get(name, [name])] or PARTS:
    for figure in PARTS[part]():
        print(f"{figure.work}: {figure.result} ({figure.aim}); {figure.measured}", file=sys.stderr)
        figures.append(figure)
        # At once, so that a later part that fails does not lose it.
        if options.publish:
            page.publish([figure], keep_others=True)
print(page.table(map(page.Row.of, figures)))
if not options.names:
    page.publish(figures, keep_others=False)
