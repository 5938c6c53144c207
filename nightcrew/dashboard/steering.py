"""What a page may ask of a run, and carrying it out."""

from contextlib import suppress
from typing import Annotated

import msgspec

from common.bus.connection import BusDown
from common.run.state import State
from nightcrew import orders
from nightcrew.dashboard.watch import Watch


class _Action(
    msgspec.Struct, frozen=True, tag_field="action", tag=str.lower, forbid_unknown_fields=True
):
    pass


class Pause(_Action, frozen=True):
    pass


class Cancel(_Action, frozen=True):
    pass


class Retry(_Action, frozen=True):
    tasks: tuple[str, ...] = ()
    cause: str | None = None


class Approve(_Action, frozen=True):
    # Each subject, with the stamp of the wait that the page showed.
    stamps: Annotated[dict[str, str], msgspec.Meta(min_length=1)]
    deny: bool = False
    reason: str = ""


class Answer(_Action, frozen=True):
    subject: str
    stamp: str
    text: str


Action = Pause | Cancel | Retry | Approve | Answer
decoder: msgspec.json.Decoder[Action] = msgspec.json.Decoder(Action)


async def carry_out(watch: Watch, action: Action) -> str:
    # A run that ends takes its server with it, perhaps in the middle of this.
    with suppress(BusDown):
        return await _try(watch, action)
    return await _try(watch, action)


async def _try(watch: Watch, action: Action) -> str:
    async with watch.steering, watch.opened() as opened:
        # The watch may lag, and leaves out reports that no scheduler has seen yet.
        state = await opened.state()
        return await orders.give(opened, state, _order(action, state, opened.attended))


def _order(action: Action, state: State, attended: bool) -> orders.Order:
    match action:
        case Pause():
            return orders.pause(state, attended)
        case Cancel():
            return orders.cancel(state)
        case Retry():
            return orders.retry(state, action.tasks, action.cause)
        case Approve(stamps, deny, reason):
            orders.require_current(state, stamps)
            return orders.approve(state, tuple(stamps), everything=False, deny=deny, reason=reason)
        case Answer(subject, stamp, text):
            orders.require_current(state, {subject: stamp})
            return orders.answer(state, subject, text)
