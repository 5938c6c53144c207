"""How `run` and `submit` end: the summary, and the exit code."""

from collections.abc import Collection
from typing import Any

from common.base.text import clip
from common.domain.mission.task import Change
from common.domain.state.state import State
from nightcrew.host import screen
from nightcrew.runs.session import Session
from nightcrew.views.text import campaign, estimate, task_detail
from nightcrew.views.text.final_summary import final_summary
from nightcrew.views.text.summary import EXIT_CODES, summary

PILOT_DIFF_BYTES = 6000


def say_still_delivering() -> None:
    """For a signal that comes once the work is over."""
    screen.say("Delivering the result first. A second Ctrl-C leaves that to the next run.")


def facts_of(session: Session, state: State, *, attended: bool) -> dict[str, Any]:
    facts = summary(state, attended, session.delivery.obstacle)
    if session.delivery.proposer:
        facts["pull_requests"] = session.delivery.proposer.facts
    return facts


async def announce(
    session: Session, state: State, *, attended: bool, as_json: bool, slots: int = 1
) -> int:
    facts, delivery = facts_of(session, state, attended=attended), session.delivery
    if state.ended and state.ended.status == "refused":
        screen.say(f"Error: {state.ended.reason}\n{state.ended.output}".rstrip())
    else:
        if state.stopped and state.stopped.kind == "pilot":
            await _show_pilot(session, state, slots)
        git = delivery.branch.repository.shell_command()
        steps = {delivery.unpushed: "pushed", delivery.unproposed: "delivered"}
        step = steps.get(delivery.obstacle, "moved")
        screen.say("\n" + final_summary(state, attended, git, delivery.obstacle, step))
        if delivery.pusher and delivery.pusher.pushed == state.branch_head:
            screen.say(f"Pushed {delivery.pusher.branch} to {delivery.pusher.remote.address}.")
        elif delivery.unpushed and delivery.unpushed != delivery.obstacle:
            screen.say(f"Warning: {delivery.unpushed}")
        if delivery.unproposed not in (None, delivery.obstacle):
            screen.say(f"Warning: {delivery.unproposed}")
        for remark in delivery.proposer.remarks if delivery.proposer else ():
            screen.say(remark)
    if as_json:
        screen.show_json(facts)
    return EXIT_CODES[facts["status"]]


def announce_campaign(
    facts: dict[str, Any], taken_up: Collection[str], *, as_json: bool, pilot: bool
) -> int:
    screen.say("\n" + campaign.campaign_text(facts))
    if pilot and (words := campaign.forecast(facts)):
        screen.say(words)
    if facts["status"] in ("stopped", "interrupted"):
        screen.say("Run again" + " without --pilot" * pilot + " to go on. What is done is kept.")
    elif not taken_up and any(row["base"] for row in facts["repositories"]):
        screen.say(
            "These runs had ended, so nothing was done. `nightcrew retry` reopens tasks that did "
            "not land, and --fresh starts anew."
        )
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
