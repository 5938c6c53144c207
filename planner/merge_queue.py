"""Which waiting changes the gate runs on next.

The gate is slow, so this is group testing. Changes are stacked on the head and gated together.
A batch that fails is bisected from the front: a first half that passes lands, which leaves the
second half known to fail without another run; a first half that fails sends the second back to
the queue. The last suspect standing is gated once more, in case the failure was a flake. If it
fails again it is the culprit, convicted by the output of exactly the head plus that change.
"""

import math
from itertools import islice

from common import events as e
from common.jobs import Candidate, GateJob
from common.run.board import Card
from common.run.phases import Queued
from common.run.state import State
from common.task import Rejection

MAX_BATCH = 512
# A batch that is not full waits for company, but for no longer than a multiple of the run so far.
# The number of small batches then grows only with the logarithm of the run's length.
LINGER_SHARE, LEAST_LINGER, MOST_LINGER = 1.5, 2.0, 60.0


def advance(state: State, now: float) -> e.Event | None:
    merging, queue = state.merging, state.board.lane(Queued)
    if merging.job or not queue or not state.sound or _gate_is_off(state):
        return None
    if len(merging.suspects) == 1 and merging.confirmed:
        assert merging.failure
        rejection = Rejection("gate", merging.failure.reason, merging.failure.output)
        return e.TaskRejected(merging.suspects[0], rejection)
    if merging.suspects:
        batch = [queue[task] for task in merging.suspects[: len(merging.suspects) // 2 or 1]]
    elif len(queue) >= batch_size(state) or not _worth_waiting(state, now):
        batch = list(islice(queue.values(), batch_size(state)))
    else:
        return None
    candidates = tuple(_candidate(state, card) for card in batch)
    return e.JobIssued(GateJob(state.docket.next_id(), state.head, candidates))


def batch_size(state: State) -> int:
    """The size at which a batch is as likely to pass as to fail, at the failure rate so far."""
    merging = state.merging
    rate = (merging.culprits + 0.5) / (merging.culprits + merging.landed + 16)
    return max(1, min(MAX_BATCH, round(math.log(0.5) / math.log1p(-rate))))


def _gate_is_off(state: State) -> bool:
    """Halted by the clock, or by trouble that the gate would only run into again."""
    return state.halt is not None and state.halt.kind in ("budget", "environment")


def _worth_waiting(state: State, now: float) -> bool:
    if not (state.docket.active["work"] or state.docket.active["judge"]):
        return False
    oldest = state.board.first(Queued)
    assert oldest
    assert isinstance(oldest.phase, Queued)
    # Less than a batch is waiting, which bounds this search.
    waiting = state.board.lane(Queued).values()
    if not state.docket.depth["work"] and any(map(state.board.holds_up_others, waiting)):
        return False
    linger = min(MOST_LINGER, max(LEAST_LINGER, oldest.phase.since * LINGER_SHARE))
    return state.elapsed_at(now) - oldest.phase.since < linger


def _candidate(state: State, card: Card) -> Candidate:
    assert isinstance(card.phase, Queued)
    change = card.phase.change
    recheck = card.task if change.base in state.former_heads else None
    return Candidate(card.id, card.task.title, change, recheck)
