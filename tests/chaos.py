"""Runs on real processes that are killed and frozen at random moments.

`python -m tests.chaos --kills 200` does as many as you ask for.
"""

import argparse
import os
import random
import re
import signal
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from common.files import remove
from tests.loopback import WIRES, Fault, Provider, call, say
from tests.project import Project, wait_until

FILES, STEPS = 16, 2
VICTIMS = ("planner", "worker", "judge", "bus")
FAULTS = (Fault(429, retry_after=0.05), Fault(500), Fault(cut=True), Fault(hang=True))


def prepare(project, provider, wire, trouble):
    """A codemod that is not safe to repeat, a model for two files, and a change that must fail."""
    project.numbered(FILES)
    project.commit({"f03.txt": "hard\n", "f11.txt": "hard\n", "f07.txt": "old trap\n"})

    def script(seen):
        if fault := trouble():
            return fault
        path = re.search(r"## Scope.*\n- (.*)", seen.prompt)[1]
        if seen.step >= STEPS:
            return say("Done.")
        return call("bash", command=f"echo new {seen.step} >> {path}; sed -i s/old/new/ {path}")

    model = project.model(provider, "m", script, wire, table={"timeout": "1s", "max_output": 100})
    project.mission(
        planner={"glob": "*.txt", "group": 2, "check": 'test -z "$(grep -L new {paths})"'},
        worker=[
            {"command": "for f in {paths}; do echo + >>$f; sleep .1; sed -i s/old/new/ $f; done"},
            {"model": model, "attempts": 1},
        ],
        judge={"gate": "sleep 0.1; ! grep 'new trap' *.txt"},
        budget={"usd": 5},
    )


def outcome(project, done):
    """What must be the same however the run was disturbed."""
    wait_until(lambda: not project.processes(), "every process to end")
    landed = project.landed()
    assert len(landed) == len(set(landed)), f"a task was committed twice: {landed}"
    assert not project.worktrees()
    return project.git("rev-parse", f"{project.branch}^{{tree}}"), done.states


def undisturbed(folder):
    project = Project(folder)
    with Provider() as provider:
        prepare(project, provider, "chat", lambda: None)
        with closing(project):
            return outcome(project, project.run(code=1))


def disturbed(folder, seed, most_kills):
    """The outcome, and how many of each blow were dealt while the run was going."""
    chance, blows, project = random.Random(seed), Counter(), Project(folder)
    faults = [fault for fault in FAULTS if chance.random() < 0.75]
    turn = threading.Lock()

    def trouble():
        with turn:
            return faults.pop() if faults and chance.random() < 0.4 else None

    with Provider() as provider:
        prepare(project, provider, chance.choice(WIRES), trouble)
        run = project.start("run", "--json")
        try:
            while blows["kill"] < most_kills:
                # The pause is the fault's timing, not a wait for anything.
                time.sleep(chance.uniform(0.1, 1.2))
                if run.process.poll() is not None:
                    break
                with suppress(OSError, KeyError):
                    run = _strike(project, run, chance, blows)
            done = run.finish(1)
            result = outcome(project, done)
            assert done.json["usage"]["usd"] >= provider.usd - 1e-6, "a call was not counted"
            assert not provider.refusals
        finally:
            project.close()
    return result, blows


def _strike(project, run, chance, blows):
    victim, roll = chance.choice(VICTIMS), chance.random()
    if roll < 0.15:
        run.kill(*[name for name in run.children() if chance.random() < 0.3], "run")
        run.process.wait()
        blows.update(["kill", "kill run"])
        return project.start("run", "--json")
    if roll < 0.3:
        pid = run.children()[victim]
        os.kill(pid, signal.SIGSTOP)
        time.sleep(chance.uniform(0.2, 1.5))
        os.kill(pid, signal.SIGCONT)
        blows["freeze"] += 1
    else:
        run.kill(victim)
        blows.update(["kill", f"kill {victim}"])
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    total, seed = Counter(), options.seed
    with tempfile.TemporaryDirectory() as calm:
        expected = undisturbed(Path(calm))
    while total["kill"] < options.kills:
        folder = Path(tempfile.mkdtemp(prefix="chaos-"))
        print(f"seed {seed} in {folder}", flush=True)
        result, blows = disturbed(folder, seed, most_kills=20)
        assert result == expected, f"{result} is not {expected}"
        remove(folder)
        total, seed = total + blows, seed + 1
    print(f"{seed - options.seed} runs ended as the undisturbed one did: {dict(total)}")


if __name__ == "__main__":
    main()
