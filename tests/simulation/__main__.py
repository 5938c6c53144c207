"""`python -m tests.simulation --runs N`: many seeds. `--first S --runs 1 --log` shows one."""

import argparse
import gc
import sys
import time
import traceback
from collections import Counter

from tests.simulation.kernel import Violation
from tests.simulation.world import World


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--log", action="store_true", help="print every event")
    options = parser.parse_args()
    gc.set_threshold(50_000)

    began, runs = time.monotonic(), 0
    endings, events, faults = Counter[str](), Counter[str](), Counter[str]()
    while runs < options.runs and time.monotonic() - began < options.seconds:
        seed, runs = options.first + runs, runs + 1
        world = World(seed)
        try:
            ended = world.run().ended
            endings[ended.status if ended else "stopped"] += 1
        except Exception as error:
            kind = error.invariant if isinstance(error, Violation) else type(error).__name__
            faults[kind] += 1
            if faults[kind] <= 3:
                shown = error if isinstance(error, Violation) else traceback.format_exc(-3)
                print(f"seed {seed}: {shown}", flush=True)
        events += world.referee.heard
        for sequence, entry in enumerate(world.log.entries if options.log else (), 1):
            for event in entry.events:
                print(sequence, f"{entry.at:.2f}", event)

    took = time.monotonic() - began
    print(f"{runs:,} runs from seed {options.first} in {took:.0f} s, {runs / took:.1f} a second")
    print(f"{events.total():,} events: {dict(events.most_common())}")
    print(f"endings: {dict(endings)}")
    print(f"violations: {dict(faults) or 'none'}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
