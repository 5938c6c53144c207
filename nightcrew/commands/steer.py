"""The commands that steer a run: `pause`, `cancel`, `retry`, `approve` and `answer`."""

from collections.abc import Callable

from common.run.state import State
from nightcrew import orders
from nightcrew.lookup import open_run
from nightcrew.views import screen


async def _steer(
    name: str | None, nats: str | None, order: Callable[[State], orders.Order]
) -> None:
    async with open_run(name, nats, steering=True) as opened:
        state = await opened.state()
        screen.say(await orders.give(opened, state, order(state)))


async def pause(name: str | None, nats: str | None) -> None:
    async with open_run(name, nats, steering=True) as opened:
        state = await opened.state()
        screen.say(await orders.give(opened, state, orders.pause(state, opened.attended)))


async def cancel(name: str | None, nats: str | None) -> None:
    await _steer(name, nats, orders.cancel)


async def retry(
    name: str | None, nats: str | None, tasks: tuple[str, ...], cause: str | None
) -> None:
    orders.require_cause(cause)
    await _steer(name, nats, lambda state: orders.retry(state, tasks, cause))


async def approve(
    name: str | None,
    nats: str | None,
    *,
    subjects: tuple[str, ...],
    everything: bool,
    deny: bool,
    reason: str,
) -> None:
    def order(state: State) -> orders.Order:
        return orders.approve(state, subjects, everything=everything, deny=deny, reason=reason)

    await _steer(name, nats, order)


async def answer(name: str | None, nats: str | None, subject: str, text: str) -> None:
    await _steer(name, nats, lambda state: orders.answer(state, subject, text))
