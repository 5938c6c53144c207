"""How a run goes on after its bus has lost some of what it had stored."""

from common.base.text import count, dollars, some
from common.domain.protocol.events import BundlesLost, RecordsLost
from common.domain.state.phases import Ended, Ready, Stacked
from common.domain.state.state import State

# More tickets and claims than any one job can have had in the records that are gone.
_MARGIN = 1000


def records_lost(state: State, lost: RecordsLost) -> None:
    """No id, ticket or epoch is used again, since a trace of its first use may be left."""
    docket = state.docket
    docket.last_number = max(docket.last_number, lost.last_job)
    for posting in docket.open():
        docket.take_back(posting, "parked" if posting.status == "parked" else "queued")
        posting.ticket += _MARGIN
        posting.epoch += _MARGIN
        posting.ticket_epoch = posting.epoch + 1
    if lost.of_queues:
        return
    for call in lost.calls:
        state.ledger.count_as_lost(call)
    spent = f" {dollars(sum(call.usd for call in lost.calls))} that they held is counted as spent."
    state.losses.append(
        "The bus has lost its latest records of this run, as in a power cut. What they held is "
        f"done again.{spent * bool(lost.calls)} A model call of which no trace is left is not "
        "counted, and can take the run past its budget."
    )


def bundles_lost(state: State, lost: BundlesLost) -> bool:
    if lost.job not in state.docket.running:
        return False
    state.withdraw_gate()
    if not lost.tasks:
        # It was the head's baseline, which the gate then sets anew.
        state.gate_version += 1
        state.losses.append("The bus has lost a record of the gate, so that is run again.")
        return True
    cards = [state.board.cards[task] for task in lost.tasks if task in state.board.cards]
    cards = [card for card in cards if not isinstance(card.phase, Ended | Stacked)]
    for card in cards:
        state.withdraw(card)
        card.change = card.former = None
        card.tries_on_rung = max(card.tries_on_rung - 1, 0)
        state.board.move(card, Ready())
    state.losses.append(
        f"The bus has lost the work on {count(len(cards), 'task')}, which is done again: "
        f"{some([card.id for card in cards])}."
    )
    return True
