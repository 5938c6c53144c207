"""The user: meddles while the run goes, sees to each stop, and may reopen a run that has ended."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from common.domain.fold.dropping import can_drop
from common.domain.mission.mission import Budget, seconds
from common.domain.mission.run_spec import RunSpec, Source
from common.domain.protocol import events as e
from common.domain.state.ledger import AMOUNTS
from common.domain.state.phases import UNFINISHED
from common.domain.state.state import Question, State
from tests.simulation.gate import GATE, STRICT_GATE, broken
from tests.simulation.repository import BASE, Patch

if TYPE_CHECKING:
    from tests.simulation.world import World


class Person:
    def __init__(self, world: "World") -> None:
        self._world, self._random = world, world.random
        self.run_spec = RunSpec(world.scenario.mission, Source(BASE))
        self._reopenings = world.random.choice((0, 0, 1, 3))

    def start(self) -> None:
        world, random = self._world, self._random
        pilot = random.randint(1, 3) if world.scenario.chance(0.15) else None
        world.steer(e.RunStarted(self.run_spec), e.Resumed(alone=True, pilot=pilot))
        for _ in range(random.choice((0, 0, 2, 6))):
            at = 1 + random.random() * random.choice((30, 120))
            # Orders also come in bursts, each before the last has had its effect.
            for _ in range(random.choice((1, 1, 3))):
                world.kernel.later(at, self._meddle)
                at += random.choice((0.0, 0.05, 3, 8)) * random.random()

        # By the seed and not by chance, so that every other seed plays out as it always has.
        if world.seed % 10 == 3:
            for at in (30, 60, 63):
                world.kernel.later(at, self._drop)

    def attend(self, state: State) -> bool:
        """The scheduler is at rest. False if the person has no more use for the run."""
        if state.stopped:
            self._world.kernel.later(self._random.random() * 20, self._see_to, state.stopped)
        elif self._reopenings:
            self._reopenings -= 1
            self._random.choice((self._retry, self._roll_back, self._rebase))(state)
            self._world.steer(e.Resumed())
            if self._world.scenario.chance(0.5):
                self._world.kernel.later(self._random.random() * 20, self._meddle)
        else:
            return False
        return True

    def _see_to(self, halt: e.Halt) -> None:
        world, state = self._world, self._world.referee.state
        if state.stopped != halt:
            return
        if halt.kind == "person" and state.waits:
            self._reply(state)
            return
        if halt.kind == "budget" and world.scenario.chance(0.9):
            self._edit(budget=_raised(self.run_spec.mission.budget, halt.reason))
        elif halt.kind == "environment" and self.run_spec.mission.judge.gate != GATE:
            self._switch_gate(state)
        elif halt.kind == "environment" and broken(world.repository.commits[state.base], GATE):
            self._edit(judge=replace(self.run_spec.mission.judge, junit="a", known_failures=True))
        self._resume(state, keep_pilot=halt.kind != "pilot")

    def _meddle(self) -> None:
        actions = (
            *(self._pause, self._restart, self._retry, self._reply, self._reply, self._edit_ladder),
            *(self._roll_back, self._roll_back, self._rebase, self._rebase, self._switch_gate),
            *(self._set_clock, self._cancel, self._resume, self._switch_report, self._edit_search),
            *(self._cancel_and_retry, self._stay, self._edit_budget),
        )
        if state := self._world.referee.replay.state:
            self._random.choice(actions)(state)

    def _resume(self, state: State, *, keep_pilot: bool = True) -> None:
        pilot = state.pilot_size if keep_pilot else None
        self._world.steer(e.Resumed(alone=self._world.scenario.chance(0.5), pilot=pilot))

    def _restart(self, state: State) -> None:
        self._world.kill_everything()
        self._world.steer(e.Resumed(alone=True, pilot=self._random.choice((None, None, 2))))

    def _pause(self, state: State) -> None:
        self._world.excuses.add("pause")
        self._world.steer(e.PauseRequested())

    def _cancel(self, state: State) -> None:
        self._world.excuses.add("cancel")
        self._world.steer(e.CancelRequested())

    def _cancel_and_retry(self, state: State) -> None:
        self._cancel(state)
        self._world.kernel.later(self._random.choice((0, 0.1, 20)), self._retry_all)

    def _retry_all(self) -> None:
        state = self._world.referee.state
        cancelled = state.ended is not None
        rows = state.tasks.rows.values()
        self._world.steer(
            e.RetryRequested(tuple(c.id for c in rows if c.label in UNFINISHED or not cancelled))
        )

    def _stay(self, state: State) -> None:
        self._world.steer(e.BaseMoved(state.run_spec.source))

    def _edit_budget(self, state: State) -> None:
        budget = self.run_spec.mission.budget
        self._edit(budget=replace(budget, iterations=budget.iterations + 1))

    def _set_clock(self, state: State) -> None:
        self._world.kernel.skew += self._random.choice((-500, -5, 30, 100_000))

    def _retry(self, state: State) -> None:
        rows = [row for row in state.tasks.rows.values() if row.label in UNFINISHED]
        chosen = (row.id for row in rows if self._world.scenario.chance(0.7))
        self._world.steer(e.RetryRequested(tuple(chosen)))

    def _drop(self) -> None:
        state = self._world.referee.replay.state
        rows = state.tasks.rows.values() if state else ()
        if landed := [row for row in rows if row.change and can_drop(state, row)]:
            row = self._random.choice(landed)
            self._world.steer(e.Marked(row.id, row.change.commit, False), e.Dropped((row.id,)))
            self._world.excuses.add("cancel")

    def _roll_back(self, state: State) -> None:
        if state.landings:
            self._world.steer(e.RolledBack(self._random.choice(state.landings).head))

    def _rebase(self, state: State) -> None:
        flaw = self._random.choice(("", "", "shared", "cat", "twin", "bad"))
        base = self._world.repository.commit(BASE, Patch("", frozenset({flaw})))
        self._world.excuses.add("environment")
        self._world.steer(e.BaseMoved(Source(base)))

    def _reply(self, state: State) -> None:
        if not state.waits:
            return
        subject, wait = self._random.choice(list(state.waits.items()))
        if isinstance(wait, Question):
            self._world.steer(e.Answered(subject, "the first"))
        else:
            self._world.steer(e.Ruled(subject, self._world.scenario.chance(0.85)))

    def _switch_gate(self, state: State) -> None:
        judge = self.run_spec.mission.judge
        self._world.excuses.add("environment")
        self._edit(judge=replace(judge, gate=STRICT_GATE if judge.gate == GATE else GATE))

    def _switch_report(self, state: State) -> None:
        junit, known = self._random.choice(((None, False), ("a", False), ("a", True), ("b", True)))
        self._world.excuses.add("environment")
        self._edit(judge=replace(self.run_spec.mission.judge, junit=junit, known_failures=known))

    def _edit_search(self, state: State) -> None:
        parallel, retest = self._random.choice((None, 1, 4)), self._random.choice((None, False))
        self._edit(judge=replace(self.run_spec.mission.judge, parallel=parallel, retest=retest))

    def _edit_ladder(self, state: State) -> None:
        ladder = self.run_spec.mission.worker
        self._edit(worker=ladder[:1] if len(ladder) > 1 else ladder * 2)

    def _edit(self, **changes: object) -> None:
        self.run_spec = replace(self.run_spec, mission=replace(self.run_spec.mission, **changes))
        self._world.steer(e.MissionEdited(self.run_spec, tuple(changes)))


def _raised(budget: Budget, reason: str) -> Budget:
    """Only the ceiling that the stop names, so that a wrong reason leaves the run stuck."""
    key = reason.split()[0].removeprefix("budget.")
    if key == "time":
        assert budget.time
        return replace(budget, time=f"{seconds(budget.time) * 3}s")
    step = {"usd": 0.2, "tokens": 2000}.get(key, 2)
    assert key in (*AMOUNTS, "retries", "iterations")
    return replace(budget, **{key: getattr(budget, key) * 2 + step})
