"""How `run` and `submit` end: the summary, and the exit code."""

from typing import Any

from common.base.text import clip
from common.domain.mission.task import Change
from common.domain.state.state import State
from nightcrew.host import screen
from nightcrew.runs.session import Session
from nightcrew.views.text import estimate, task_detail
from nightcrew.views.text.final_summary import closing
from nightcrew.views.text.summary import EXIT_CODES, summary

PILOT_DIFF_BYTES = 6000


def plead() -> None:
    """For a signal that comes once the work is over."""
    screen.say("Delivering the result first. A second Ctrl-C leaves that to the next run.")


def facts_of(session: Session, state: State, *, attended: bool) -> dict[str, Any]:
    facts = summary(state, attended, session.obstacle)
    if session.proposer:
        facts["pull_requests"] = session.proposer.facts
    return facts


async def announce(
    session: Session, state: State, *, attended: bool, as_json: bool, slots: int = 1
) -> int:
    facts = facts_of(session, state, attended=attended)
    if state.ended and state.ended.status == "refused":
        screen.say(f"Error: {state.ended.reason}\n{state.ended.output}".rstrip())
    else:
        if state.stopped and state.stopped.kind == "pilot":
            await _show_pilot(session, state, slots)
        git = session.branch.repository.shell_command()
        steps = {session.unpushed: "pushed", session.unproposed: "delivered"}
        step = steps.get(session.obstacle, "moved")
        screen.say("\n" + closing(state, attended, git, session.obstacle, step))
        if session.pusher and session.pusher.pushed == state.branch_head:
            screen.say(f"Pushed {session.pusher.branch} to {session.pusher.remote.address}.")
        elif session.unpushed and session.unpushed != session.obstacle:
            screen.say(f"Warning: {session.unpushed}")
        if session.unproposed not in (None, session.obstacle):
            screen.say(f"Warning: {session.unproposed}")
        for remark in session.proposer.remarks if session.proposer else ():
            screen.say(remark)
    if as_json:
        screen.show_json(facts)
    return EXIT_CODES[facts["status"]]


async def _show_pilot(session: Session, state: State, slots: int) -> None:
    for row in state.tasks.rows.values():
        change: Change | None = row.change
        if change and not change.empty and any(c.id in (state.pilot or ()) for c in row.lineage()):
            patch = clip(await task_detail.diff(session.bundles, change), PILOT_DIFF_BYTES)
            screen.say(f"\n== {row.id} ({row.label}): {row.task.title}\n{patch}")
    screen.say("\n  ".join(["\nEstimate from the pilot:", *estimate.forecast(state, slots)]))
