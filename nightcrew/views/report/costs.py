"""What a run cost, and what for."""

from collections import defaultdict

from msgspec import Struct

from common.domain.protocol.jobs import Attempted, WorkJob
from common.domain.state.job_table import JobRow
from common.domain.state.ledger import Spend
from common.domain.state.state import State


class ModelCost(Struct):
    role: str
    model: str
    calls: int
    tokens: int
    # Here and below, None if a model has no known price.
    usd: float | None


class RungCost(Struct):
    """The workers' own calls. The reviews of their changes are the judge's."""

    rung: int
    worker: str
    attempts: int
    accepted: int
    tokens: int
    usd: float | None


class Costs(Struct):
    usd: float | None
    tokens: int
    # All that was spent, on failed attempts too. None while no task is accepted.
    usd_per_accepted_task: float | None
    tokens_per_accepted_task: float | None
    # Calls whose reply never came. They are counted at their worst case.
    lost_calls: int
    by_model: list[ModelCost]
    by_rung: list[RungCost]


def costs(state: State) -> Costs:
    ledger, accepted = state.ledger, state.tasks.counts["accepted"]
    by_model = [
        ModelCost(
            role,
            model,
            tally.calls + tally.lost_calls,
            tally.tokens,
            _priced(state, model, tally.usd + tally.lost_usd, tally.tokens),
        )
        for (role, model), tally in ledger.tallies.items()
    ]
    usd = None if any(row.usd is None for row in by_model) else round(ledger.spent.usd, 8)
    return Costs(
        usd,
        round(ledger.spent.tokens),
        round(usd / accepted, 8) if accepted and usd is not None else None,
        round(ledger.spent.tokens / accepted, 1) if accepted else None,
        sum(tally.lost_calls for tally in ledger.tallies.values()),
        by_model,
        _by_rung(state),
    )


def _by_rung(state: State) -> list[RungCost]:
    """If the ladder was edited, a rung has a row for each worker that has had it."""
    attempts: defaultdict[tuple[int, str], list[JobRow]] = defaultdict(list)
    for job_row in state.jobs.all.values():
        job = job_row.job
        if isinstance(job, WorkJob) and job_row.worker and job.task.kind != "skeleton":
            attempts[job.rung + 1, job_row.worker].append(job_row)
    rows = []
    for (rung, worker), job_rows in sorted(attempts.items(), key=lambda item: item[0][0]):
        spend = sum((state.ledger.by_job.get(p.id, Spend()) for p in job_rows), Spend())
        spec, tokens = state.mission.models.get(worker), round(spend.tokens)
        usd = _priced(state, spec.name if spec else worker, spend.usd, tokens)
        landed = sum(_has_landed(state, job_row) for job_row in job_rows)
        rows.append(RungCost(rung, worker, len(job_rows), landed, tokens, usd))
    return rows


def _has_landed(state: State, attempt: JobRow) -> bool:
    row, result = state.task_row_of(attempt), attempt.result
    return bool(
        row and row.commit and isinstance(result, Attempted) and result.change == row.change
    )


def _priced(state: State, model: str, usd: float, tokens: int) -> float | None:
    """Tokens that cost nothing were free only if the mission says so."""
    stated = any(spec.name == model and spec.price for spec in state.mission.models.values())
    return round(usd, 8) if usd or stated or not tokens else None
