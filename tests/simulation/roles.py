"""What planners, workers and judges answer, given the flaws that the scenario has dealt."""

from typing import TYPE_CHECKING

from common.domain.mission.run_spec import RunSpec, Scaffold
from common.domain.mission.task import Cause, Change, Rejection
from common.domain.protocol import jobs as j
from tests.simulation.kernel import Steps
from tests.simulation.repository import Patch

if TYPE_CHECKING:
    from tests.simulation.holder import Holder


def handle(holder: "Holder") -> Steps[j.Result]:
    run_spec = holder.briefing.run_spec
    assert run_spec
    match job := holder.job:
        case j.PlanJob():
            return (yield from _plan(holder, job, run_spec))
        case j.WorkJob():
            return (yield from _work(holder, job, run_spec))
        case j.JudgeJob():
            return (yield from _judge(holder, job, run_spec))
        case j.AuditJob():
            return (yield from _audit(holder, job, run_spec))
        case j.ShadowJob():
            yield from holder.work(holder.world.random.choice((2, 2, 200)))
            yield from holder.think("shadow", "small", 1)
            return j.Shadowed(j.EndIteration("nothing is right"))
        case j.GateJob():
            return (yield from _gate(holder, run_spec))


def _gate(holder: "Holder", run_spec: RunSpec) -> Steps[j.Result]:
    world, job = holder.world, holder.briefing.gate
    assert job
    began = world.kernel.now
    yield from holder.work(0.5 if job.tests else 6)
    if run_spec.mission.judge.junit and job.baseline and job.baseline not in world.gate.baselines:
        # It began beside the base, whose baseline it needs.
        yield 6.0
        job_table = world.referee.state.jobs.all
        if job.baseline not in world.gate.baselines and not job_table[job.baseline].result:
            yield from holder.hand_back()
        if job_table[job.id].status == "closed":
            yield from holder.hand_back()
    world.gate.began, world.gate.seconds = began, world.kernel.now - began
    return world.gate.run(job, run_spec)


def _plan(holder: "Holder", job: j.PlanJob, run_spec: RunSpec) -> Steps[j.Result]:
    scenario = holder.world.scenario
    yield from holder.work(2)
    if model := run_spec.mission.planner.model:
        yield from holder.think("planner", model, 2, asks=scenario.chance(0.1))
    if scenario.chance(0.02):
        holder.world.excuses.add("plan")
        return j.Failed(Rejection("plan", "no usable plan"))
    return j.Planned(scenario.plan(job))


def _work(holder: "Holder", job: j.WorkJob, run_spec: RunSpec) -> Steps[j.Result]:
    scenario, start = holder.world.scenario, holder.briefing.start
    flaws, skeleton = scenario.flaws(job.task), job.task.kind == "skeleton"
    yield from holder.work(8)
    if "setup" in flaws:
        return j.Failed(Rejection("setup", "the set-up failed"))
    if skeleton:
        yield from holder.think("planner", "large", 2, asks="asks" in flaws)
    elif model := run_spec.rung(job.task, job.rung).model:
        steps = 1 + int(job.id[1:]) % 3
        yield from holder.think("worker", model, steps, asks="asks" in flaws)
    if job.task.kind == "repair":
        flaws = frozenset({holder.world.random.choice(("calls", "defines", "noop"))})
    if flaws == {"noop"} and not skeleton:
        return j.Attempted(Change(start, start))
    change = Change(start, holder.world.repository.commit(start, Patch(job.task.id, flaws)))
    if "command" in flaws:
        causes: tuple[Cause, ...] = ("command", "timeout", "looping", "request", "refusal")
        return j.Failed(Rejection(holder.world.random.choice(causes), "it failed"), change)
    if skeleton:
        features = scenario.graph(holder.world.random.randint(1, 5))
        return j.Attempted(change, scaffold=Scaffold("smoke", features))
    return j.Attempted(change, "Lesson: read first." if job.setbacks else "Done.")


def _judge(holder: "Holder", job: j.JudgeJob, run_spec: RunSpec) -> Steps[j.Result]:
    scenario, mission = holder.world.scenario, run_spec.mission
    flaws = scenario.flaws(job.task)
    yield from holder.work(2)
    for flaw, until in (("check", 1000), ("once", 1), ("hard", 3)):
        if flaw in flaws and job.attempt <= until:
            suspects = scenario.blamed(job.task, flaw) if scenario.chance(0.5) else ()
            return j.Retry(Rejection("check", "the check failed", suspects=suspects))
    if model := mission.judge.model:
        if job.gate_first or (job.broke and scenario.chance(0.5)):
            return j.Accept(("check",), unreviewed=True)
        yield from holder.think("judge", model, 1)
        if "drift" in flaws:
            holder.world.excuses.add("cut")
            return j.EndIteration("the plan is wrong")
    guarded = "guarded" in flaws and mission.approval.paths
    return j.Accept(("check",), guarded=("guarded",) if guarded else ())


def _audit(holder: "Holder", job: j.AuditJob, run_spec: RunSpec) -> Steps[j.Result]:
    world, mission = holder.world, run_spec.mission
    yield from holder.work(2)
    short = len(world.repository.tasks_on(holder.briefing.start)) < 4
    unmet = Rejection("check", "done_when failed") if mission.done_when and short else None
    undone = (recheck.task.id for recheck in job.rechecks if world.random.random() < 0.15)
    regressed = dict.fromkeys(undone, Rejection("check", "it no longer holds"))
    if not (job.review and mission.judge.model):
        return j.Audited(unmet, regressed=regressed)
    yield from holder.think("judge", mission.judge.model, 1)
    more = j.Retry(Rejection("review", "more to do"))
    verdicts: tuple[j.Verdict, ...] = (j.Accept(), j.Accept(), more, j.EndIteration("adrift"))
    return j.Audited(unmet, world.random.choice(verdicts), regressed)
