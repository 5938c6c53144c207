"""How a run goes on after its bus has lost some of what it had stored."""

from common.base.text import count, dollars, some
from common.domain.fold.withdrawing import withdraw, withdraw_gate
from common.domain.protocol.events import BundlesLost, RecordsLost
from common.domain.state.phases import Ended, Ready, Stacked
from common.domain.state.state import State

# More tickets and claims than any one job can have had in the records that are gone.
_MARGIN = 1000


def records_lost(state: State, lost: RecordsLost) -> None:
    """No id, ticket or epoch is used again, since a trace of its first use may be left."""
    job_table = state.jobs
    job_table.last_number = max(job_table.last_number, lost.last_job)
    for job_row in job_table.open():
        job_table.take_back(job_row, "parked" if job_row.status == "parked" else "queued")
        job_row.ticket += _MARGIN
        job_row.epoch += _MARGIN
        job_row.ticket_epoch = job_row.epoch + 1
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
    if lost.job not in state.jobs.running:
        return False
    withdraw_gate(state)
    if lost.job == state.findings.job:
        state.jobs.take_back(state.jobs.all[lost.job], "closed")
    if not lost.tasks:
        # It was the head's baseline, which the gate then sets anew.
        state.gate_version += 1
        state.losses.append("The bus has lost a record of the gate, so that is run again.")
        return True
    rows = [state.tasks.rows[task] for task in lost.tasks if task in state.tasks.rows]
    rows = [row for row in rows if not isinstance(row.phase, Ended | Stacked)]
    for row in rows:
        withdraw(state, row)
        row.change = row.former = None
        row.tries_on_rung = max(row.tries_on_rung - 1, 0)
        state.tasks.move(row, Ready())
    state.losses.append(
        f"The bus has lost the work on {count(len(rows), 'task')}, which is done again: "
        f"{some([row.id for row in rows])}."
    )
    return True
