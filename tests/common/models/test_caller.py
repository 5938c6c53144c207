"""An agent's calls: the cap that each asks for, and what follows a refusal."""

from types import SimpleNamespace

import pytest

from common.agent.caller import Caller
from common.base.errors import NightcrewError
from common.domain.mission.mission import Ceilings
from common.models.failure import ModelFailure
from common.runtime.jobs.model_pool import ModelPool
from common.runtime.telemetry.meters import Meters
from nightcrew.runs.rejudging.offline_review import ReviewBudget
from tests.common.models.talk import ask, extend
from tests.loopback import Fault, call, refuse, steps

LS = call("bash", command="ls")


class Job:
    """A job with no bus: its transcript is a list, and its budget that of `rejudge`."""

    def __init__(self, pool=None, earlier=(), **ceilings):
        self.job, self.earlier = SimpleNamespace(id="j1"), list(earlier)
        self.models, self.budget = pool or ModelPool(Meters()), ReviewBudget(Ceilings(**ceilings))
        self.transcript, self.stored, self.reports = self, [], []
        self.reserve = self.budget.reserve

    def new_key(self):
        return str(len(self.reports))

    async def append(self, step):
        self.stored.append(step)

    async def report(self, settled):
        self.reports.append(settled)
        self.budget.settle(settled)

    def caller(self, *models, role="worker"):
        return Caller(self, role, {model: f"label{n}" for n, model in enumerate(models)})


async def until_done(caller):
    request = ask()
    for _ in range(4):
        reply = (await caller.consult(request)).reply
        if reply.stop == "done":
            return
        request = extend(request, reply)


def caps(provider):
    return [seen.max_output for seen in provider.requests]


async def test_a_planner_that_thinks_at_length_needs_one_call(serve, provider):
    model = await serve("anthropic", steps(LS.after_thinking(40_000)), "claude-opus-5")
    await until_done(Job().caller(model, role="planner"))
    assert caps(provider) == [50_000]


async def test_a_cut_off_raises_the_cap_for_this_job_and_the_next(serve, provider, wire):
    model, job = await serve(wire, steps(LS.after_thinking(20_000))), Job()
    await until_done(job.caller(model))
    await until_done(Job(job.models).caller(model))

    assert caps(provider)[:2] == [8192, 32_768]
    assert len(provider.requests) == 3
    assert job.budget.ledger.spent.tokens == sum(s.usage.total for s in provider.requests[:2])


async def test_an_explicit_cap_is_not_raised(serve, provider):
    script = steps(LS.after_thinking(20_000))
    await until_done(Job().caller(await serve("chat", script, table={"max_output": 9000})))
    assert caps(provider) == [9000] * 4


async def test_the_cap_that_is_sent_is_the_one_that_was_reserved(serve, provider, wire):
    model = await serve(wire, steps(LS.costing(10**6)), "claude-opus-5")
    await Job(tokens=20_000).caller(model).consult(ask())
    assert caps(provider) == [20_000 - model.input_bound(ask())]


@pytest.mark.parametrize("no", [refuse("No."), Fault(400, code="cyber_policy")])
async def test_a_refusal_or_a_block_goes_to_the_fallback_for_that_job_alone(serve, provider, no):
    main, spare = await serve("responses", steps(no), "main"), await serve("chat", steps(LS))
    job = Job()
    caller = job.caller(main, spare)
    for _ in range(2):
        assert (await caller.consult(ask())).model == "small"
    await Job(job.models).caller(main, spare).consult(ask())

    assert [seen.model for seen in provider.requests] == ["main", "small", "small", "main", "small"]
    assert not job.budget.ledger.outages


async def test_when_all_decline_each_says_why_and_a_later_holder_pays_nothing(serve, provider):
    main = await serve("anthropic", steps(refuse("Looks risky.", category="cyber")), "main")
    spare = await serve("chat", steps(refuse("Sorry.")), "spare")
    job = Job()
    for _ in range(2):
        with pytest.raises(ModelFailure) as caught:
            await job.caller(main, spare).consult(ask())
        assert str(caught.value) == (
            "Model main refused: cyber: Looks risky. Model spare refused: Sorry."
        )
        job = Job(earlier=job.stored)
    assert len(provider.requests) == 2


async def test_a_fallback_with_a_bad_key_stops_the_run_and_not_the_task(serve):
    main, spare = (
        await serve("chat", steps(refuse()), "main"),
        await serve("chat", steps(Fault(401))),
    )
    with pytest.raises(NightcrewError, match="TEST_KEY"):
        await Job().caller(main, spare).consult(ask())


async def test_an_overload_is_reported_as_one(serve):
    faults = iter([Fault(529, retry_after=0)])
    job = Job()
    await job.caller(await serve("anthropic", lambda seen: next(faults, LS))).consult(ask())
    assert [(r.ending, r.overloaded) for r in job.reports] == [
        ("outage", True),
        ("answered", False),
    ]
