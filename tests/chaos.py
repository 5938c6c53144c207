"""Runs on real processes, with kills, freezes, power cuts and partitions at random moments.

`python -m tests.chaos --kills 200 --cuts 50 --fleet 50` does as many of each as you ask for.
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
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from common.base.files import remove
from common.bus.streams import NAMES
from tests.loopback import WIRES, Fault, Provider, call, say
from tests.project import Project, wait_until
from tests.relay import Relay
from tests.server import UserServer, tear

FILES, STEPS = 16, 2
ROLES = ("planner", "worker", "judge")
VICTIMS = (*ROLES, "bus")
TAILS = (100, 1000, 4096, 8192, 30_000)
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


def with_power_cuts(folder, seed, most):
    """Every process dies at once, and random streams lose their tails."""
    chance, blows, project = random.Random(seed), Counter(), Project(folder)
    with Provider() as provider, closing(project):
        prepare(project, provider, chance.choice(WIRES), lambda: None)
        run, tips, told = project.start("run", "--json"), [], ""
        while blows["cut"] < most:
            wait_until(
                lambda run=run: run.err or run.process.poll() is not None, "the run to begin"
            )
            time.sleep(chance.uniform(0, 1.5))
            if run.process.poll() is not None:
                break
            with suppress(OSError, KeyError):
                run.kill(*run.children(), "run")
            run.process.kill()
            run.process.wait()
            wait_until(lambda: not project.processes(), "every process to end")
            _tear_some(project.home, chance)
            tips.append(_tip(project))
            blows["cut"], told = blows["cut"] + 1, told + run.err
            run = project.start("run", "--json")
        done = run.finish(1)
        _require_no_silent_loss(project, provider, done, tips, told)
        return outcome(project, done), blows


def on_a_fleet(folder, seed, most, kinds=("partition", "reset", "cut")):
    """Each process reaches the server through a relay. The server alone has power cuts."""
    chance, blows, project = random.Random(seed), Counter(), Project(folder)
    with ExitStack() as stack:
        provider = stack.enter_context(Provider())
        server = stack.enter_context(closing(UserServer(folder / "server", "-js", "-sd", ".")))
        relays = [stack.enter_context(closing(Relay(server.url))) for _ in (*ROLES, "submit")]
        stack.enter_context(closing(project))
        prepare(project, provider, chance.choice(WIRES), lambda: None)
        roles = [
            project.start(role, "--nats", relay.url, env={"NIGHTCREW_HOME": str(folder / role)})
            for role, relay in zip(ROLES, relays, strict=False)
        ]
        submit = ("submit", "--nats", relays[-1].url, "--wait", "--json")
        run, tips, told = project.start(*submit), [], ""
        run.wait_for("planned")
        while True:
            if blows.total() < most and run.process.poll() is None:
                time.sleep(chance.uniform(0.1, 1.0))
                blows[kind := chance.choice(kinds)] += 1
                _disturb(kind, server, chance.choice(relays), chance)
                tips.append(_tip(project))
                continue
            done = run.finish()
            if "has lost" not in done.err or done.code == 1:
                break
            told += done.err
            assert told.count("Submitted") < 30, told
            if "rename it" in done.err:
                project.git("branch", "--move", project.branch, f"kept-{len(told)}")
                assert all(project.git("branch", "--contains", tip) for tip in filter(None, tips))
                tips.clear()
            run = project.start(*submit)
        assert done.code == 1, done.err
        _require_no_silent_loss(project, provider, done, tips, told)
        for role in roles:
            assert role.process.poll() is None, role.err
            role.process.terminate()
        for role in roles:
            role.finish(0)
        return outcome(project, done), blows


def _disturb(kind, server, relay, chance):
    if kind == "cut":
        server.close()
        _tear_some(server.folder, chance, TAILS[:3])
        server.start()
        return
    relay.partition()
    # Some outlast a lease. The pause is the fault's timing, not a wait for anything.
    time.sleep(chance.choice((0.3, 0.3, 2, 12)))
    if kind == "reset":
        relay.reset()
    relay.heal()


def _tear_some(folder, chance, tails=TAILS):
    for stream in chance.sample(NAMES, chance.randint(1, len(NAMES))):
        tear(folder, chance.choice(tails), stream)


def _tip(project):
    return project.git("rev-parse", "--verify", "--quiet", project.branch, check=False)


def _require_no_silent_loss(project, provider, done, tips, told):
    for tip in filter(None, tips):
        project.git("merge-base", "--is-ancestor", tip, project.branch)
    counted = done.json["usage"]["usd"] >= provider.usd - 1e-6
    assert counted or "lost" in told + done.err, "a call was not counted, and nobody was told"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=0)
    parser.add_argument("--cuts", type=int, default=0, help="power cuts of a local run")
    parser.add_argument("--fleet", type=int, default=0, help="partitions and power cuts of a fleet")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as calm:
        expected = undisturbed(Path(calm))
    for storm, wanted, most, counted in (
        (disturbed, options.kills, 20, ["kill"]),
        (with_power_cuts, options.cuts, 5, ["cut"]),
        (on_a_fleet, options.fleet, 5, ["partition", "reset", "cut"]),
    ):
        total, seed = Counter(), options.seed
        while sum(total[blow] for blow in counted) < wanted:
            folder = Path(tempfile.mkdtemp(prefix="chaos-"))
            print(f"seed {seed} in {folder}", flush=True)
            result, blows = storm(folder, seed, most)
            assert result == expected, f"{result} is not {expected}"
            remove(folder)
            total, seed = total + blows, seed + 1
        if wanted:
            print(f"{seed - options.seed} runs ended as the undisturbed one did: {dict(total)}")


if __name__ == "__main__":
    main()
