import asyncio

from common.runtime.jobs.step_limiter import StepPermit


async def test_a_place_is_handed_on_when_its_agent_leaves_or_has_had_it_long():
    places = asyncio.Semaphore(1)
    slow, quick, last = (StepPermit(places) for _ in range(3))
    await slow.enter()
    await quick.enter()

    slow.leave()
    assert places.locked()
    quick.leave()
    assert not places.locked()
    await last.enter()
