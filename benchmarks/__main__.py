"""`python -m benchmarks [NAME]...`. With no names: all, and the docs get the figures."""

import argparse
import sys

from benchmarks import agents, gates, growth, large, page, startup, throughput

ALL = {
    module.__name__.rpartition(".")[2]: module
    for module in (throughput, agents, gates, growth, large, startup)
}

parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ALL))
names = parser.parse_args().names
if unknown := set(names) - set(ALL):
    parser.error(f"there is no benchmark {unknown.pop()}; choose from {', '.join(ALL)}")

figures = []
for name in names or ALL:
    for figure in ALL[name].measure():
        print(f"{figure.work}: {figure.result} ({figure.aim})", file=sys.stderr)
        figures.append(figure)
print(page.table(figures))
if not names:
    page.publish(figures)
