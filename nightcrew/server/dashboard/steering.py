"""What a page may ask of a run, and carrying it out."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec

from common.base.errors import NightcrewError
from common.base.text import count, some
from common.bus.connection import BusDown
from common.domain.protocol.events import RetryRequested
from common.domain.state.phases import Ended
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from nightcrew.runs import marks, steering
from nightcrew.server.dashboard.continuing import Continuation, Continuer, stamp
from nightcrew.server.dashboard.run_watcher import RunWatcher


class _Action(
    msgspec.Struct, frozen=True, tag_field="action", tag=str.lower, forbid_unknown_fields=True
):
    pass


class Pause(_Action, frozen=True):
    pass


class Cancel(_Action, frozen=True):
    pass


class RetryAction(_Action, frozen=True, tag="retry"):
    tasks: tuple[str, ...] = ()
    cause: str | None = None
    # If given, the only tasks that a person refused which may be reopened without asking.
    refused: tuple[str, ...] | None = None


class Approve(_Action, frozen=True):
    # Each subject, with the stamp of the wait that the page showed.
    stamps: Annotated[dict[str, str], msgspec.Meta(min_length=1)]
    deny: bool = False
    reason: str = ""


class Answer(_Action, frozen=True):
    subject: str
    stamp: str
    text: str


class Drop(_Action, frozen=True):
    task: str


class Mark(_Action, frozen=True):
    task: str
    attempt: int
    good: bool | None


class Continue(_Action, frozen=True):
    # That of the rest that the page showed.
    stamp: str


Action = Pause | Cancel | RetryAction | Approve | Answer | Drop | Mark | Continue
decoder: msgspec.json.Decoder[Action] = msgspec.json.Decoder(Action)


async def carry_out(watch: RunWatcher, continuer: Continuer, action: Action) -> dict[str, Any]:
    """`said` is for the person. With `refused` it is a question, and nothing was recorded."""
    async with watch.steering:
        # A run that ends takes its server with it, perhaps in the middle of this.
        with suppress(BusDown):
            return await _try(watch, continuer, action)
        return await _try(watch, continuer, action)


async def _try(watch: RunWatcher, continuer: Continuer, action: Action) -> dict[str, Any]:
    async with watch.opened() as opened:
        # The watch may lag, and leaves out reports that no scheduler has seen yet.
        state = await opened.state()
        if not isinstance(action, Continue):
            order = _order(action, state, opened.attended)
            if isinstance(action, RetryAction) and (
                question := about_refusals(action, refused_in(order, state))
            ):
                return question
            await steering.record(opened, state, order)
            said = order.words
            if order.needs_roles and not steering.resumes_itself(opened, state):
                way = await continuer.find(watch, await opened.state(), opened.attended)
                said += _what_next(way)
            return {"said": said}
    # The store is free again, since the run will want it.
    return {
        "said": await _continue(action, state, await continuer.find(watch, state, opened.attended))
    }


def _what_next(way: Continuation | None) -> str:
    if way is None or way.under_way or not way.command:
        return ""
    return " Continue acts on it." if way.start else f" The next {way.command} acts on it."


async def _continue(action: Continue, state: State, way: Continuation | None) -> str:
    if way is None:
        return f"The run {state.mission.name} {'has ended' if state.ended else 'is going'} already."
    return await go_on(action, stamp(state), way)


async def go_on(action: Continue, current: str, way: Continuation) -> str:
    """`current` is the stamp of the rest as it is now."""
    if way.under_way:
        return way.under_way
    if action.stamp != current:
        raise NightcrewError(
            "The run has gone on since this page showed it, so nothing was done. Look at it again."
        )
    if way.start is None:
        raise NightcrewError(way.instead)
    return await way.start()


def refused_in(order: steering.Order, state: State) -> list[str]:
    """Of the tasks that the order reopens, those that a person did not approve."""
    reopened = (task for e in order.events if isinstance(e, RetryRequested) for task in e.tasks)
    return [task for task in reopened if _was_refused(state.tasks.rows[task])]


def about_refusals(action: RetryAction, refused: list[str]) -> dict[str, Any] | None:
    if action.refused is None or set(refused) <= set(action.refused):
        return None
    what = f"{count(len(refused), 'task')} that {'was' if len(refused) == 1 else 'were'}"
    said = f"This also reopens {what} not approved: {some(refused)}. Retry all the same?"
    return {"said": said, "refused": refused}


def _was_refused(row: TaskRow) -> bool:
    """As a change, or with its plan."""
    end = row.phase
    assert isinstance(end, Ended)
    return end.cause == "denied" or (end.reason or "").startswith("the plan was not approved")


def _order(
    action: Pause | Cancel | RetryAction | Approve | Answer | Drop | Mark,
    state: State,
    attended: bool,
) -> steering.Order:
    match action:
        case Pause():
            return steering.pause(state, attended)
        case Cancel():
            return steering.cancel(state)
        case RetryAction():
            return steering.retry(state, action.tasks, action.cause)
        case Approve(stamps, deny, reason):
            steering.require_current(state, stamps)
            return steering.approve(
                state, tuple(stamps), everything=False, deny=deny, reason=reason
            )
        case Drop(task):
            return steering.drop(state, (task,))
        case Mark(task, attempt, good):
            return marks.mark(state, task, good, attempt=attempt)
        case Answer(subject, shown, text):
            steering.require_current(state, {subject: shown})
            return steering.answer(state, subject, text)
