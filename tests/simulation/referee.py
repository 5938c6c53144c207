"""Reads the log as any other process would, and holds each step against the world's own record."""

import re
from collections import Counter
from typing import TYPE_CHECKING

from common.domain.fold.replay import Replay
from common.domain.mission.mission import seconds
from common.domain.protocol import events as e
from common.domain.protocol.jobs import Accept, PlanJob, WorkJob, queue_of
from common.domain.state.ledger import AMOUNTS
from common.domain.state.merging import WHOLE
from common.domain.state.phases import DELIVERED, UNFINISHED, Busy, Ended, Stacked, Waiting
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from planner.rules.safeguards import MAX_DEATHS
from tests.simulation.gate import GATE, broken, rules_of
from tests.simulation.kernel import require
from tests.simulation.orders import Orders
from tests.simulation.payments import Payments
from tests.simulation.scenario import HARMLESS

if TYPE_CHECKING:
    from tests.simulation.world import World

# Events that move no task and no head, and make up much of a log.
_QUIET = (
    e.CallRequested,
    e.CallGranted,
    e.CallSettled,
    e.ToolGranted,
    e.SchedulerStarted,
    e.Downloading,
)


class Referee:
    state: State

    def __init__(self, world: "World") -> None:
        self._world = world
        self.replay = Replay(self._heard)
        self.heard: Counter[str] = Counter()
        self._finished: set[str] = set()
        self._head: str | None = None
        self._halt: e.Halt | None = None
        self._branch: list[str] = []
        self._moved = False
        self._orders, self._payments = Orders(world), Payments(world)
        # When each gate job was first claimed.
        self.assigned: dict[str, float] = {}

    def read(self, sequence: int, entry: e.LogEntry) -> None:
        self.replay.feed(sequence, entry)
        if self._moved:
            self._moved = False
            self._check_paths()
            self._recount()

    def _heard(self, state: State, event: e.Event, at: float) -> None:
        self.state = state
        self.heard[type(event).__name__] += 1
        self._world.progressed = self._world.kernel.now
        self._payments.hear(state, event)
        if isinstance(event, _QUIET):
            return
        self._orders.hear(state, event)
        self._moved = True
        if state.landings and state.head != self._head:
            self._check_head()
        match event:
            case e.JobFinished(job):
                require(job not in self._finished, "once", f"{job} finished twice")
                self._finished.add(job)
            case e.JobIssued(job):
                self._check_start(job.id)
            case e.JobClaimed(job):
                require(job not in self._finished, "once", f"{job} is claimed after its end")
                self._check_start(job)
            case e.GateAssigned(job):
                self.assigned[job.id] = self._world.kernel.now
                self._check_company()
            case e.SearchEnded(blamed):
                for blame in blamed:
                    self._check_blame(blame)
            case e.HeadRefused():
                # The tasks of a run that is refused on its base are cancelled.
                self._world.excuses.add("cancel" if state.ended else "environment")
                spent = state.ended and state.ledger.spent.model_calls
                require(not spent, "early", "a run that was refused has spent")
            case e.Ruled(approved=False):
                self._world.excuses.add("denied")
            case e.RunHalted(halt):
                self._halt = halt
                require(state.streak.length or self._world.provider_failures, "reason", halt)
            case e.RunStopped(halt):
                require(self._is_true(halt), "reason", halt)
            case e.RunEnded():
                self._check_end(event)
            case _:
                pass

    def _check_head(self) -> None:
        state, repository = self.state, self._world.repository
        self._head, before = state.head, self._branch
        require(any(head == state.head for head, _ in self._world.gate.passed), "gated", state.head)
        # Whatever the gate said, no test fails that did not on the base.
        red, base = (broken(repository.commits[c], GATE) for c in (state.head, state.base))
        require(red.keys() <= base.keys(), "red", (state.head, red))
        self._branch = branch = repository.tasks_on(state.head)
        made = [p.task for p in repository.commits[state.head].patches if p.task]
        once = [task for task in made if state.tasks.rows[task].task.kind != "repair"]
        require(len(set(once)) == len(once), "twice", made)
        for task in branch:
            if task not in before:
                self._check_reviewed(state.tasks.rows[task])
                self._check_after(state.tasks.rows[task])

    def _check_reviewed(self, row: TaskRow) -> None:
        verdicts = (self.state.jobs.all[job].result for job in reversed(row.jobs))
        last = next(verdict for verdict in verdicts if isinstance(verdict, Accept))
        require(not last.unreviewed, "reviewed", row.id)

    def _check_company(self) -> None:
        mission, out = self.state.mission, self.state.merging.out.values()
        most = mission.judge.parallel or (1 if mission.sandbox.network else len(out))
        require(len(out) <= (1 if any(run.job.alone for run in out) else most), "parallel")

    def _check_blame(self, blame: e.Blame) -> None:
        """The gate truly fails on a tree with the change, unless its flakes were never seen."""
        state, world = self.state, self._world
        assert blame.rejection.job
        # A rejection that shows the batch's failure first names the change's own failure below it.
        alone = re.search(r"With this change alone \(job (\w+)\)", blame.rejection.output)
        result = state.jobs.all[alone[1] if alone else blame.rejection.job].result
        commit = world.repository.commits[result.head]
        guilty = sum(broken(commit, state.mission.judge.gate).values(), ())
        fooled = world.scenario.trouble == "flakes" and not state.merging.flaky
        # Before a skeleton has landed, there is no head to compare with.
        if fooled or (world.scenario.trouble != "none" and not state.landings):
            world.excuses.add("gate")
        elif blame.task == WHOLE:
            require(any(guilty), "blame", "the whole is innocent")
            world.excuses.add("gate")
        else:
            require(blame.task in guilty, "blame", f"{blame.task} is innocent")

    def _check_start(self, job_id: str) -> None:
        job = self.state.jobs.all[job_id].job
        if isinstance(job, WorkJob) and not (self.state.sound or self.state.landings):
            free = (
                self.state.mission.rung(job.rung).command and not self.state.mission.sandbox.network
            )
            require(free, "early", f"{job.id} could spend before the base has passed")
        if isinstance(job, WorkJob | PlanJob) and job.task:
            row = self.state.tasks.rows[job.task.id]
            require(row.id not in self._branch, "twice", f"{row.id} is worked on after landing")
            require(row.approved, "approval", row.id)
            self._check_after(row)

    def _check_after(self, row: TaskRow) -> None:
        for whole in row.lineage():
            for task in whole.task.after:
                landed = self._landed(self.state.tasks.rows[task])
                require(landed, "after", f"{row.id} goes before {task}")

    def _landed(self, row: TaskRow) -> bool:
        if row.parts:
            return all(map(self._landed, row.parts))
        drafted = row.id in self.state.merging.draft.tasks
        return drafted or row.id in self._branch or row.label == "skipped"

    def _check_paths(self) -> None:
        held: list[str] = []
        for row in self.state.tasks.rows.values():
            if not isinstance(row.phase, Waiting | Stacked | Ended) and row.task.kind != "repair":
                own = [path + "/" for path in row.task.paths]
                for path in own:
                    for other in held:
                        if path.startswith(other) or other.startswith(path):
                            require(False, "overlap", f"{row.id} wants {path} beside {other}")
                held += own

    def _recount(self) -> None:
        state = self.state
        task_table, job_table, budget = state.tasks, state.jobs, state.mission.budget
        counts, depth, active = (
            dict(task_table.counts),
            dict(job_table.depth),
            dict(job_table.active),
        )
        for row in task_table.rows.values():
            phase = row.phase
            counts[phase.label] -= 1
            on_branch = (phase.label == "accepted") == (row.id in self._branch)
            busy = not isinstance(phase, Busy) or job_table.all[phase.job].status != "closed"
            require(
                on_branch and busy and row.id in task_table.lane(type(phase)), "recount", row.id
            )
        for job_row in job_table.open():
            queue = queue_of(job_row.job)
            depth[queue] -= job_row.status == "queued"
            active[queue] -= job_row.status != "parked"
        left = (*counts.values(), *depth.values(), *active.values())
        require(not any(left), "recount", (counts, depth, active))
        ledger = state.ledger
        require(ledger.reserved.tokens == sum(c.tokens for c in ledger.out.values()), "recount")
        require(state.going or not (job_table.queued or job_table.running), "rest", "a job is out")
        require(budget.retries is None or state.retries <= budget.retries, "bill", "retries")
        require(state.iteration.number <= budget.iterations, "bill", "iterations")

    def _is_true(self, halt: e.Halt) -> bool:
        state, budget = self.state, self.state.mission.budget
        match halt.kind, halt.reason.split()[0].removeprefix("budget."):
            case "budget", "time":
                # No more than has truly passed, give or take what each setting of a clock adds.
                real = self._world.kernel.now + 1000
                return bool(budget.time and seconds(budget.time) <= state.elapsed <= real)
            case "budget", "retries":
                return budget.retries is not None and state.retries >= budget.retries
            case "budget", "iterations":
                return state.iteration.number >= budget.iterations
            case "budget", key:
                return key in AMOUNTS and bool(state.jobs.parked)
            case "person", _:
                return any(map(self._needs_a_person, state.waits))
            case "pilot", _:
                return state.pilot is not None
            case "breaker", _:
                return halt == self._halt
            case kind, _:
                return kind in self._world.excuses

    def _needs_a_person(self, subject: str) -> bool:
        row = self.state.tasks.rows.get(subject)
        return row is None or not isinstance(row.phase, Ended)

    def _check_end(self, ended: e.RunEnded) -> None:
        state, world = self.state, self._world
        if ended.status == "succeeded":
            gated = (state.head, rules_of(state.mission.judge)) in world.gate.passed
            require(gated, "gated", "the run succeeded on a head that its gate never saw")
            regressed = state.iteration.audit.regressed if state.iteration.audit else ()
            features = [task for task in regressed if state.tasks.rows[task].task.steps]
            require(state.mission.done_when or not features, "earned", features)
        for row in state.tasks.rows.values():
            assert isinstance(row.phase, Ended)
            if row.label in UNFINISHED:
                require(self._excused(row, row.phase), "landed", (row.id, row.phase))
                reopened = row.reopened_in == state.iteration.number
                replanned = state.mission.planner.model and not reopened
                forgiven = state.mission.done_when or replanned
                require(ended.status != "succeeded" or forgiven, "reason", f"{row.id} is left")
            elif row.label in DELIVERED and row.change and not row.change.empty:
                patch = world.repository.commits[row.change.commit].patches[-1]
                head = world.repository.commits[state.head]
                present = patch in head.patches or ("twin" in patch.flaws and head.having("twin"))
                require(present, "landed", f"the change of {row.id} is not on the branch")

    def _excused(self, row: TaskRow, ended: Ended) -> bool:
        """Whether anything in the world accounts for a task not landing."""
        rows, world = self.state.tasks.rows, self._world
        if ended.outcome == "blocked":
            before = (rows[task] for whole in row.lineage() for task in whole.task.after)
            return self.state.mission.planner.together or not all(map(self._landed, before))
        if ended.outcome == "cancelled":
            return bool(world.excuses & {"cancel", "denied", "cut", "plan"})
        if ended.cause == "crash" and any(
            self.state.jobs.all[job].epoch > MAX_DEATHS for job in row.jobs
        ):
            # Bad luck can take that many holders in a row from a job that is harmless.
            return True
        if ended.cause == "budget":
            return self.state.mission.budget.task != type(self.state.mission.budget.task)()
        return ended.cause in world.excuses or not world.scenario.flaws(row.task) <= HARMLESS
