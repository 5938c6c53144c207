"""The commands that steer a run: `pause`, `cancel`, `retry`, `approve` and `answer`."""

from common import events as e
from common.errors import NightcrewError
from common.run.board import PLAN
from common.run.phases import UNFINISHED, Ended
from common.run.state import Question, State
from common.task import KINDS
from common.text import count, printable, some
from nightcrew.commands.read import find_task
from nightcrew.lookup import Opened, open_run
from nightcrew.views import screen


def confirm(opened: Opened, state: State, what: str) -> None:
    """Say what was recorded, and what it takes for the run to act on it."""
    resumes_itself = opened.attended and (not state.stopped or state.stopped.kind == "person")
    command = "nightcrew run" if opened.folder else "nightcrew submit"
    screen.say(what if resumes_itself else f"{what} The next `{command}` acts on it.")


async def pause(name: str | None, nats: str | None) -> None:
    async with open_run(name, nats, steering=True) as opened:
        state = await opened.state()
        if not (state.going and opened.attended):
            screen.say(f"The run {state.mission.name} is not going, so there is nothing to pause.")
            return
        await opened.log.steer(e.PauseRequested())
        screen.say(f"Pausing {state.mission.name}. What is finished lands first.")


async def cancel(name: str | None, nats: str | None) -> None:
    async with open_run(name, nats, steering=True) as opened:
        state = await opened.state()
        if state.ended:
            screen.say(f"The run {state.mission.name} has ended already.")
            return
        await opened.log.steer(e.CancelRequested())
        screen.say(f"Cancelled {state.mission.name}. What has landed stays on its branch.")


async def retry(
    name: str | None, nats: str | None, tasks: tuple[str, ...], cause: str | None
) -> None:
    if cause is not None and cause not in KINDS:
        raise NightcrewError(f"There is no cause {cause}. The causes are: {', '.join(KINDS)}.")
    async with open_run(name, nats, steering=True) as opened:
        state = await opened.state()
        named = [find_task(state, task) for task in tasks]
        for card in named:
            if card.label == "blocked":
                assert isinstance(card.phase, Ended)
                raise NightcrewError(f"{card.id} is blocked: {card.phase.reason}. Retry that one.")
            if card.label not in (*UNFINISHED, "split"):
                raise NightcrewError(f"{card.id} is {card.label}, so there is nothing to retry.")
        chosen = tuple(
            card.id
            for card in state.board.cards.values()
            if isinstance(card.phase, Ended)
            and card.label in UNFINISHED
            and cause in (None, card.phase.cause)
            and (not named or any(other in named for other in card.lineage()))
        )
        short_of_the_goal = state.ended and state.ended.status in ("incomplete", "cancelled")
        if not chosen and short_of_the_goal and not (tasks or cause):
            await opened.log.steer(e.RetryRequested(()))
            confirm(opened, state, "No task failed, so the run is reopened to try for its goal.")
            return
        if not chosen:
            screen.say(
                f"No task failed{f' with the cause {cause}' if cause else ''}. Nothing to retry."
            )
            return
        await opened.log.steer(e.RetryRequested(chosen))
        confirm(opened, state, f"Reopened {count(len(chosen), 'task')}: {some(chosen)}.")


async def approve(
    name: str | None,
    nats: str | None,
    *,
    subjects: tuple[str, ...],
    everything: bool,
    deny: bool,
    reason: str,
) -> None:
    async with open_run(name, nats, steering=True) as opened:
        state = await opened.state()
        waiting = [s for s, wait in state.waits.items() if not isinstance(wait, Question)]
        if not waiting:
            raise NightcrewError(f"Nothing in {state.mission.name} waits for approval.")
        unnamed = not subjects and (everything or len(waiting) == 1)
        chosen = (
            waiting if unnamed else [s if s == PLAN else find_task(state, s).id for s in subjects]
        )
        if not chosen or not set(chosen) <= set(waiting):
            raise NightcrewError(f"Name what waits for approval, or use --all: {some(waiting, 20)}")
        await opened.log.steer(*(e.Ruled(s, not deny, printable(reason)) for s in chosen))
        confirm(opened, state, f"{'Refused' if deny else 'Approved'} {some(chosen)}.")


async def answer(name: str | None, nats: str | None, subject: str, text: str) -> None:
    async with open_run(name, nats, steering=True) as opened:
        state = await opened.state()
        asking = [s for s, wait in state.waits.items() if isinstance(wait, Question)]
        if subject not in asking:
            others = f"These have one: {some(asking, 20)}" if asking else "Nor has any other task."
            raise NightcrewError(f"{subject} has no open question. {others}")
        await opened.log.steer(e.Answered(subject, printable(text)))
        confirm(opened, state, f"Answered {subject}.")
