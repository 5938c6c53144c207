"""What a person asks of a run, as events for its log. The commands and the dashboard share it."""

import hashlib
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from common.base.errors import NightcrewError
from common.base.text import count, printable, some
from common.domain.fold.dropping import can_drop
from common.domain.fold.steering import wait_id
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import KINDS
from common.domain.protocol import events as e
from common.domain.state.phases import UNFINISHED, Ended
from common.domain.state.state import Question, State
from common.domain.state.task_table import PLAN
from nightcrew.project.launch import Launch
from nightcrew.runs.housekeeping import require_whole
from nightcrew.runs.lookup import OpenRun, find_task
from nightcrew.views.text.resuming import resume_command


class Order(NamedTuple):
    words: str
    events: tuple[e.Event, ...] = ()
    # Nothing comes of it until the run is going.
    needs_roles: bool = False


async def give(opened: OpenRun, state: State, order: Order) -> str:
    """Record an order, and return what to tell the person."""
    await record(opened, state, order)
    return confirmation(opened, state, order.words) if order.needs_roles else order.words


async def record(opened: OpenRun, state: State, order: Order) -> None:
    if order.events:
        await require_whole(opened.log)
        # An order is folded by the rules of the release that gave it.
        before: list[e.Event] = [e.FormatRaised(e.FORMAT)] * (state.format < e.FORMAT)
        if _sets_a_fleet_going(opened, state, order):
            run_spec = await draw(opened, state, state.run_spec)
            if run_spec != state.run_spec:
                before.append(
                    e.MissionEdited(run_spec, ("the budget, to what the schedule has left",))
                )
        scheduled = opened.attended and state.going
        if missed := await opened.log.order(
            *before, *order.events, checked=order.events, scheduled=scheduled
        ):
            which = "it" if len(missed) == len(order.events) else "a part of it"
            raise NightcrewError(
                f"The run moved on as the order was given, so {which} had no effect. "
                "See `nightcrew status`."
            )


def _sets_a_fleet_going(opened: OpenRun, state: State, order: Order) -> bool:
    """Then no `run` or `submit` comes between the order and the spending."""
    kinds = {type(event) for event in order.events}
    wakes = state.ended or e.Resumed in kinds or (state.stopped and state.stopped.kind == "person")
    goes_on = order.needs_roles or e.Resumed in kinds
    return bool(wakes) and goes_on and not (opened.folder or e.MissionEdited in kinds)


async def draw(opened: OpenRun, state: State, run_spec: RunSpec) -> RunSpec:
    """The run spec with no more budget than the schedule's day and month have left for the run."""
    if not (run_spec.pool and run_spec.mission.model_labels()):
        return run_spec
    from nightcrew.runs.schedules.account import Account

    shared = None if opened.folder else opened.log.bus
    return await Account(run_spec.pool, opened.log.run, shared, stays=False).draw(run_spec, state)


def confirmation(opened: OpenRun, state: State, what: str) -> str:
    """What was recorded, and what it takes for the run to act on it."""
    if resumes_itself(opened, state):
        return what
    launch = Launch.of(opened.folder) if opened.folder else None
    command = resume_command(state, launch, None if opened.folder else opened.log.bus.address)
    return f"{what} The next {command} acts on it."


def resumes_itself(opened: OpenRun, state: State) -> bool:
    stop = state.stopped or state.halt
    return opened.attended and (not stop or stop.kind == "person")


def pause(state: State, attended: bool) -> Order:
    name = state.mission.name
    if not (state.going and attended):
        return Order(f"The run {name} is not going, so there is nothing to pause.")
    return Order(f"Pausing {name}. What is finished lands first.", (e.PauseRequested(),))


def resume(state: State) -> Order:
    name = state.mission.name
    if state.ended:
        return Order(f"The run {name} has ended. `nightcrew retry` reopens what did not land.")
    if not (state.stopped or state.halt):
        return Order(f"The run {name} is going already.")
    # A pilot that was cut short is finished first. One that is done has served its purpose.
    pilot = None if state.stopped and state.stopped.kind == "pilot" else state.pilot_size
    return Order(f"Resumed {name}.", (e.Resumed(False, pilot, tuple(state.lessons)),))


def cancel(state: State) -> Order:
    name = state.mission.name
    if state.ended:
        return Order(f"The run {name} has ended already.")
    return Order(f"Cancelled {name}. What has landed stays on its branch.", (e.CancelRequested(),))


def require_cause(cause: str | None) -> None:
    if cause is not None and cause not in KINDS:
        raise NightcrewError(f"There is no cause {cause}. The causes are: {', '.join(KINDS)}.")


def retry(state: State, tasks: tuple[str, ...], cause: str | None) -> Order:
    require_cause(cause)
    named = dict.fromkeys(find_task(state, task) for task in tasks)
    for row in named:
        if row.label == "blocked":
            assert isinstance(row.phase, Ended)
            raise NightcrewError(f"{row.id} is blocked: {row.phase.reason}. Retry that one.")
        if row.label not in (*UNFINISHED, "split"):
            raise NightcrewError(f"{row.id} is {row.label}, so there is nothing to retry.")
    chosen = tuple(
        row.id
        for row in state.tasks.rows.values()
        if isinstance(row.phase, Ended)
        and row.label in UNFINISHED
        and cause in (None, row.phase.cause)
        and (not named or any(other in named for other in row.lineage()))
        and (named or cause or not row.was_dropped)
    )
    if chosen:
        words = f"Reopened {count(len(chosen), 'task')}: {some(chosen)}."
    elif short_of_the_goal(state) and not (tasks or cause):
        words = "No task failed, so the run is reopened to try for its goal."
    else:
        which = f" with the cause {cause}" if cause else ""
        return Order(f"No task failed{which}. Nothing to retry.")
    words += " The rebase goes on." * bool(
        state.ended and (state.rewrites.rebase or state.rewrites.next_source)
    )
    return Order(words, (e.RetryRequested(chosen),), needs_roles=True)


def drop(state: State, tasks: tuple[str, ...]) -> Order:
    if state.mission.planner.together:
        raise NightcrewError(
            "With planner.together the tasks are one commit. `nightcrew rollback` takes that off."
        )
    named = [find_task(state, task) for task in tasks]
    for row in (row for row in named if not any(can_drop(state, leaf) for leaf in row.leaves())):
        why = "is what all else builds on" if row.label == "accepted" else f"is {row.label}"
        raise NightcrewError(f"{row.id} {why}, so it cannot be dropped. Name tasks that landed.")
    rows = [*dict.fromkeys(leaf for row in named for leaf in row.leaves() if can_drop(state, leaf))]
    ids = tuple(row.id for row in rows)
    words = f"Dropping {some(ids, 20)}. The branch moves once the rest has passed the gate."
    if after := [row.id for row in state.tasks.dependents_of(rows) if row not in rows]:
        words += f" These depend on that, and stay off with it: {some(after, 50)}."
    return Order(words, (e.Dropped(ids),), needs_roles=True)


def short_of_the_goal(state: State) -> bool:
    return state.ended is not None and state.ended.status in ("incomplete", "cancelled")


def approve(
    state: State, subjects: tuple[str, ...], *, everything: bool, deny: bool, reason: str
) -> Order:
    waiting = [s for s, wait in state.waits.items() if not isinstance(wait, Question)]
    if not waiting:
        raise NightcrewError(f"Nothing in {state.mission.name} waits for approval.")
    unnamed = not subjects and (everything or len(waiting) == 1)
    chosen = waiting if unnamed else [s if s == PLAN else find_task(state, s).id for s in subjects]
    if not chosen or not set(chosen) <= set(waiting):
        raise NightcrewError(f"Name what waits for approval, or use --all: {some(waiting, 20)}")
    rulings = tuple(e.Ruled(s, not deny, printable(reason), wait=wait_id(state, s)) for s in chosen)
    return Order(f"{'Refused' if deny else 'Approved'} {some(chosen)}.", rulings, needs_roles=True)


def answer(state: State, subject: str, text: str) -> Order:
    asking = [s for s, wait in state.waits.items() if isinstance(wait, Question)]
    if subject not in asking:
        others = f"These have one: {some(asking, 20)}" if asking else "Nor has any other task."
        raise NightcrewError(f"{subject} has no open question. {others}")
    if all(unicodedata.category(letter)[0] in "CZ" for letter in text):
        raise NightcrewError(f"The answer for {subject} is blank. Say what the agent should do.")
    answered = e.Answered(subject, printable(text), wait=wait_id(state, subject))
    return Order(f"Answered {subject}.", (answered,), needs_roles=True)


def stamp(state: State, subject: str) -> str:
    """Tells this wait from any other on the same subject, in this run or in a fresh one."""
    identity = wait_id(state, subject)
    return hashlib.sha256(repr((state.started, subject, identity)).encode()).hexdigest()[:16]


def require_current(state: State, stamps: Mapping[str, str]) -> None:
    """A person decides on what they were shown, and on nothing that has taken its place."""
    for subject, shown in stamps.items():
        if subject not in state.waits or stamp(state, subject) != shown:
            raise NightcrewError(
                f"What {subject} waited for has been settled since it was shown, so nothing was "
                "recorded. Look at it again."
            )
