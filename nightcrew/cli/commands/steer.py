"""The commands that steer a run: `pause`, `cancel`, `retry`, `approve` and `answer`."""

from collections.abc import Callable

from common.domain.state.state import State
from nightcrew.host import screen
from nightcrew.runs import steering
from nightcrew.runs.lookup import open_run


async def _steer(
    name: str | None, nats: str | None, order: Callable[[State], steering.Order]
) -> None:
    async with open_run(name, nats, steering=True) as opened:
        state = await opened.state()
        screen.say(await steering.give(opened, state, order(state)))


async def pause(name: str | None, nats: str | None) -> None:
    async with open_run(name, nats, steering=True) as opened:
        state = await opened.state()
        screen.say(await steering.give(opened, state, steering.pause(state, opened.attended)))


async def cancel(name: str | None, nats: str | None) -> None:
    await _steer(name, nats, steering.cancel)


async def retry(
    name: str | None, nats: str | None, tasks: tuple[str, ...], cause: str | None
) -> None:
    steering.require_cause(cause)
    await _steer(name, nats, lambda state: steering.retry(state, tasks, cause))


async def approve(
    name: str | None,
    nats: str | None,
    *,
    subjects: tuple[str, ...],
    everything: bool,
    deny: bool,
    reason: str,
) -> None:
    def order(state: State) -> steering.Order:
        return steering.approve(state, subjects, everything=everything, deny=deny, reason=reason)

    await _steer(name, nats, order)


async def answer(name: str | None, nats: str | None, subject: str, text: str) -> None:
    await _steer(name, nats, lambda state: steering.answer(state, subject, text))
