"""What a seed decides: the mission, its plans, which work goes wrong, and how often faults come."""

from random import Random
from typing import Any

from msgspec.structs import replace

from common.domain.mission.mission import (
    ApprovalSpec,
    Budget,
    Ceilings,
    JudgeSpec,
    Mission,
    PlannerSpec,
    Rung,
    SandboxSpec,
)
from common.domain.mission.task import Task
from common.domain.protocol.jobs import PlanJob
from tests.simulation.gate import GATE, STYLES

PATHS = ("a", "a/1", "a/2", "a/b", "a/b/1", "a/b/2", "c", "c/1", "c/2", "d", "e", "f", "g", "h")
# "cat" and "dog" pass the gate alone and fail it together, and "calls" and "defines" pass only
# together. All spoilers break one test. Two twins make the same change.
FLAWS = (
    *("bad", "cat", "dog", "sloppy", "twin", "twin", "shared", "shared", "shared"),
    *("bad", "spoiler", "spoiler", "namesake", "calls", "defines"),
    *("check", "command", "setup", "once", "hard", "noop", "drift", "guarded", "guarded", "asks"),
)
# These may delay a task, but are no reason for it not to land.
HARMLESS = frozenset({"twin", "shared", "noop", "guarded", "asks"})


class Scenario:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._flaw_rate = random.choice((0.0, 0.15, 0.4, 0.7))
        self._flaws: dict[str, str | None] = {}
        # A few kinds in each run, so that those which need a partner meet one.
        self._kinds = random.sample(FLAWS, random.choice((2, 4, len(FLAWS))))
        self._titles = 0
        self._fault_rate = random.choice((0.0, 0.01, 0.03, 0.1))
        # Faults run out, since no run can end under faults that never do.
        self._faults_left = random.choice((5, 20, 60))
        self.style = random.choice(STYLES)
        # A test of the base fails. The tests are flaky, or need a service that is down for a time.
        self.trouble = random.choice(("none", "none", "none", "flakes", "outage"))
        self.old_failure = self.chance(0.15)
        self.mission = self._mission()
        self.old_failure &= not self.mission.planner.initialize

    def chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def fault(self, weight: float = 1.0) -> bool:
        if self._random.random() < self._fault_rate * weight and self._faults_left:
            self._faults_left -= 1
            return True
        return False

    def flaws(self, task: Task) -> frozenset[str]:
        """A flaw lies in a path, so that it follows that path into a narrower task."""
        places = () if task.kind == "repair" else task.paths or (task.title,)
        for place in places:
            if place not in self._flaws:
                flawed = self.chance(self._flaw_rate)
                self._flaws[place] = self._random.choice(self._kinds) if flawed else None
        return frozenset(flaw for place in places if (flaw := self._flaws[place]))

    def blamed(self, task: Task, flaw: str) -> tuple[str, ...]:
        return tuple(path for path in task.paths if self._flaws[path] == flaw)

    def plan(self, job: PlanJob) -> tuple[Task, ...]:
        random, planner = self._random, self.mission.planner
        if planner.glob:
            paths = [f"src/{job.iteration}-{n}" for n in range(random.randrange(10))]
            groups = (paths[n : n + planner.group] for n in range(0, len(paths), planner.group))
            return tuple(
                Task(f"t{n}", group[0], paths=tuple(group), kind="group")
                for n, group in enumerate(groups)
            )
        if job.task:
            return self.graph(random.randrange(4), job.task.paths, areas=job.may_delegate)
        return self.graph(random.randrange(9 if job.iteration == 1 else 3), areas=job.may_delegate)

    def graph(
        self, size: int, within: tuple[str, ...] = (), *, areas: bool = False
    ) -> tuple[Task, ...]:
        random, tasks = self._random, list[Task]()
        pool = [path for root in within for path in (root, f"{root}/1", f"{root}/2")] or PATHS
        # Ids like those of jobs, since a task file may use any.
        stem, linked = random.choice("ttj"), random.choice((0.0, 0.2, 0.6))
        for number in range(size):
            self._titles += 1
            paths = random.sample(pool, random.choice((1 if within else 0, 1, 1, 2, 3)))
            tasks.append(
                Task(
                    f"{stem}{number + 3}",
                    f"task {self._titles}",
                    paths=tuple(dict.fromkeys(paths)),
                    check=random.choice((None, "check", "check {paths}")),
                    after=tuple(task.id for task in tasks[-3:] if self.chance(linked)),
                    steps=("It works.",) * (number % 3 == 1),
                    kind="area" if areas and self.chance(0.2) else "feature",
                    done=bool(self.mission.planner.file) and self.chance(0.05),
                )
            )
        random.shuffle(tasks)
        return tuple(tasks)

    def _some(self, probability: float, **choices: tuple[Any, ...]) -> dict[str, Any]:
        choose = self._random.choice
        return {key: choose(values) for key, values in choices.items() if self.chance(probability)}

    def _mission(self) -> Mission:
        random = self._random
        planner = random.choice(
            (
                PlannerSpec(glob="src/*", group=random.randint(1, 4)),
                PlannerSpec(file="tasks.json"),
                PlannerSpec(file="tasks.json"),
                PlannerSpec(model="large", depth=random.randrange(3)),
                PlannerSpec(model="large", depth=1, initialize=self.chance(0.6)),
            )
        )
        planner = replace(planner, together=not planner.initialize and self.chance(0.12))
        command = Rung(command="fix {paths}", attempts=random.randint(1, 2))
        small, large = (Rung(model=m, attempts=random.randint(1, 2)) for m in ("small", "large"))
        ladder = random.choice(((command,), (command,), (small,), (command, small), (small, large)))
        for_a_task = self._some(
            0.05,
            usd=(0.1, 0.3),
            tokens=(1000, 3000),
            model_calls=(1, 4),
            tool_calls=(0, 2),
            retries=(0, 1),
            time=("8s", "40s"),
        )
        for_the_run = self._some(
            0.15,
            usd=(0.0, 0.3, 1.0),
            tokens=(2000, 9000),
            model_calls=(2, 12),
            tool_calls=(0, 5),
            retries=(0, 2),
            time=("10s", "1m"),
            iterations=(1, 2),
            human_wait=("5s", "2m"),
            outage=("5s",),
            breaker=(1, 3),
        )
        return Mission(
            "simulated",
            "Arrive.",
            planner,
            ladder,
            JudgeSpec(
                GATE,
                model="large" if self.chance(0.25) else None,
                shadow="small" if self.chance(0.15) else None,
                junit="report.xml" if self.old_failure or self.chance(0.1) else None,
                known_failures=self.old_failure,
                parallel=random.choice((None, None, 1, 2, 8)),
                retest=False if self.chance(0.1) else None,
            ),
            sandbox=SandboxSpec(network=self.chance(0.3)),
            done_when="done" if self.chance(0.25) else None,
            budget=Budget(**for_the_run, task=Ceilings(**for_a_task)),
            approval=ApprovalSpec(self.chance(0.15), ("*",) if self.chance(0.5) else ()),
        )
