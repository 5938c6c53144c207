"""How what a person does changes a run. Each function says whether the event still applied."""

from msgspec.structs import replace

from common.domain.fold import format_1, rebase, together
from common.domain.fold.results import reject
from common.domain.mission.mission import Budget
from common.domain.mission.run_spec import Charter, Source
from common.domain.mission.task import Change, Rejection, Task
from common.domain.protocol.events import Answered, Resumed, RolledBack, Ruled
from common.domain.protocol.jobs import AuditJob, WorkJob
from common.domain.state.phases import (
    DELIVERED,
    UNFINISHED,
    Busy,
    Ended,
    Interrupted,
    Queued,
    Ready,
    Unapproved,
)
from common.domain.state.state import ChangeApproval, PlanApproval, Question, State, Streak
from common.domain.state.task_table import Card


def resume(state: State, resumed: Resumed) -> bool:
    if state.ended:
        return False
    state.halt = state.stopped = state.shortfall = None
    state.streak = Streak()
    state.ledger.outages.clear()
    state.lessons = list(resumed.lessons)
    if resumed.pilot != state.pilot_size:
        state.pilot_size, state.pilot = resumed.pilot, None
        if resumed.pilot:
            _withdraw_unbegun(state)
    asking = {wait.job for wait in state.waits.values() if isinstance(wait, Question)}
    stranded = state.docket.open() if resumed.alone else list(state.docket.parked.values())
    # Half-done jobs go first, so that what has been paid for is finished first.
    for posting in sorted(stranded, key=lambda p: p.id not in state.ledger.by_job):
        if posting.id not in asking:
            state.docket.take_back(posting, "queued")
    return True


def _withdraw_unbegun(state: State) -> None:
    """Every task that can start is published at once, which would leave a pilot no choice."""
    for posting in state.docket.open():
        card = state.card_of(posting)
        if card and isinstance(posting.job, WorkJob) and card.attempts == 1 and not posting.epoch:
            state.withdraw(card)
            card.attempts = card.tries_on_rung = 0
            state.board.move(card, Ready())


def edit(state: State, charter: Charter) -> bool:
    def gate(of: Charter) -> object:
        return format_1.gate_of(of) if state.format == 1 else of.gate

    def searching(of: Charter) -> object:
        return of.mission.judge.retest, of.mission.budget.command_time

    # Only `BaseMoved` changes the base, and only the initializer the scaffold.
    source = replace(state.charter.source, carry=charter.source.carry)
    charter = replace(charter, source=source, scaffold=state.charter.scaffold)
    if gate(charter) != gate(state.charter):
        state.gate_version += 1
        state.withdraw_gate()
    elif state.merging.search and searching(charter) != searching(state.charter):
        state.withdraw_search()
    if charter.mission.budget != state.mission.budget:
        state.warned.clear()
    if charter.listed != state.charter.listed:
        _reword(state, charter.listed)
    if state.stopped and state.stopped.kind == "pilot":
        # Another pilot is wanted for the edited mission, and takes a new sample.
        state.pilot = None
    if state.format == 1 or _but_for_budgets(charter) != _but_for_budgets(state.charter):
        _forget_audit(state)
    state.charter = charter
    state.version += 1
    return True


def _but_for_budgets(charter: Charter) -> Charter:
    budget = Budget(command_time=charter.mission.budget.command_time)
    return replace(charter, mission=replace(charter.mission, budget=budget), pool=None)


def _reword(state: State, listed: tuple[Task, ...]) -> None:
    """Tasks that have not been delivered take the words and the check that their file has now."""
    by_id = {task.id: task for task in listed}
    for card in state.board.cards.values():
        if (task := by_id.get(card.lineage()[-1].id)) and card.label not in DELIVERED:
            title = card.task.title if card.parent else task.title
            card.task = replace(card.task.worded_as(task), title=title)


def retry(state: State, tasks: tuple[str, ...]) -> bool:
    """With no tasks, reopen a run that ended short of its goal, to check or plan again."""
    if not tasks and state.ended and state.ended.status in ("incomplete", "cancelled"):
        gained = state.iteration.gained
        _reopen_run(state, [], same_head=True)
        state.iteration.gained = gained
        return True
    known = (state.board.cards[task] for task in tasks if task in state.board.cards)
    cards = [card for card in known if card.label in UNFINISHED]
    # A task that was cancelled or blocked has not failed, and goes on from where it was.
    _start_over([card for card in cards if card.label == "failed" or state.format == 1])
    if cards:
        _reopen_run(state, cards)
    return bool(cards)


def roll_back(state: State, order: RolledBack) -> bool:
    heads = [landing.head for landing in state.landings]
    if order.head not in heads[:-1]:
        return False
    if not order.lost:
        state.replaced.append(Change(state.base, state.head))
    kept = heads.index(order.head) + 1
    gone = {*heads[kept:], *state.merging.draft.heads}
    stacked = dict.fromkeys(together.unstack(state))
    del state.landings[kept:]
    state.former_heads.update(gone)
    state.withdraw_gate()

    def is_undone(card: Card) -> bool:
        if state.format == 1:
            return card in stacked or format_1.is_built_on(state, card, gone)
        if card.label in DELIVERED:
            return card.delivered_at in gone
        # A change can be put on another head. The finding that none was needed cannot.
        idle = card.change and card.change.empty and card.change.base in gone
        return bool(idle) and not isinstance(card.phase, Ended)

    undone = [card for card in state.board.cards.values() if is_undone(card)]
    for card in stacked:
        state.interrupt(card)
    intact = [card for card in undone if order.lost and card.change and not card.change.empty]
    _start_over([card for card in undone if card not in intact])
    for card in intact:
        assert card.change
        card.kept = Queued(card.change, state.elapsed)
    _reopen_run(state, list(dict.fromkeys((*undone, *stacked))))
    state.rebase = None
    rebase.resume(state, state.last_rebase if order.in_rebase else None)
    return True


def move_base(state: State, source: Source) -> bool:
    """To the base that the run is on, it calls off a move to another."""
    stays = source.base == state.base
    if not state.landings or (stays and (state.format == 1 or not state.next_source)):
        return False
    state.next_source = None if stays else source
    state.withdraw_gate()
    if not stays:
        _reopen_run(state, [])
    return True


def take_up(state: State, card: Card) -> None:
    """Go on with the job, or the wait for approval, that an order interrupted."""
    interrupted = card.phase
    assert isinstance(interrupted, Interrupted)
    state.board.move(card, interrupted.was)
    if isinstance(interrupted.was, Busy):
        state.docket.take_back(state.docket.all[interrupted.was.job], "queued")
    else:
        state.waits[card.id] = ChangeApproval(state.now, interrupted.guarded)


def wait_id(state: State, subject: str) -> str | None:
    """Tells a subject's wait from its earlier and later ones. Events store it, so it is format."""
    # Only a plan's `since` is the scheduler's own. The others depend on when a reader folded them.
    match wait := state.waits.get(subject):
        case PlanApproval():
            return f"{wait.since:.6f}"
        case ChangeApproval():
            return state.board.cards[subject].jobs[-1]
        case Question():
            return f"{wait.job} {wait.key}"
        case None:
            return None


def _is_stale(state: State, word: Ruled | Answered) -> bool:
    return word.wait not in (None, wait_id(state, word.subject))


def rule(state: State, ruled: Ruled) -> bool:
    if _is_stale(state, ruled):
        return False
    reason = "not approved" + (f": {ruled.reason}" if ruled.reason else "")
    match state.waits.get(ruled.subject):
        case PlanApproval(tasks=tasks):
            cards = [state.board.cards[task] for task in tasks]
            if ruled.approved:
                for card in cards:
                    card.approved = True
                    state.board.offer(card)
            else:
                unended = [card for card in cards if not isinstance(card.phase, Ended)]
                state.board.cancel(unended, f"the plan was {reason}")
                state.iteration.sent_back = bool(ruled.reason) and not ruled.by_default
        case ChangeApproval():
            card = state.board.cards[ruled.subject]
            assert isinstance(card.phase, Unapproved)
            if ruled.approved:
                card.verified += ("person",)
                state.board.move(card, Queued(card.phase.change, state.elapsed))
            else:
                reject(state, card, Rejection("denied", f"the change was {reason}"))
        case Question() | None:
            return False
    _stop_waiting(state, ruled.subject)
    return True


def answer(state: State, answered: Answered) -> bool:
    question = state.waits.get(answered.subject)
    if not isinstance(question, Question) or _is_stale(state, answered):
        return False
    posting = state.docket.all[question.job]
    posting.answers[question.key] = answered.text
    _stop_waiting(state, answered.subject)
    # A run that stays stopped has no scheduler to serve a holder. Resuming it queues the job.
    if state.going:
        state.docket.take_back(posting, "queued")
    return True


def _stop_waiting(state: State, subject: str) -> None:
    del state.waits[subject]
    if state.stopped and state.stopped.kind == "person":
        state.stopped = None


def _start_over(cards: list[Card]) -> None:
    for card in cards:
        card.rung = card.tries_on_rung = card.retries = 0
        card.narrowed, card.change, card.kept = False, None, None


def _reopen_run(state: State, cards: list[Card], *, same_head: bool = False) -> None:
    iteration, ended = state.iteration, state.ended
    # Without the rest of a rebase, the branch would lose what those tasks had landed.
    if state.format > 1:
        cards = list(dict.fromkeys((*cards, *rebase.cut_short(state))))
    if cards:
        state.reopen(cards)
        together.drop_stale_repairs(state, cards)
    was_cancelled = bool(ended and ended.status == "cancelled" and state.format > 1)
    if ended and not was_cancelled:
        iteration.gained = 0
    state.ended = iteration.cut = None
    state.streak = Streak()
    state.ledger.outages.clear()
    if job := iteration.interrupted:
        posting, iteration.interrupted = state.docket.all[job], None
        state.docket.take_back(posting, "queued")
        if isinstance(posting.job, AuditJob):
            iteration.audit_job = job
        else:
            iteration.plan_job = job
    if cards or state.next_source or not (was_cancelled and same_head):
        _forget_audit(state)


def _forget_audit(state: State) -> None:
    iteration = state.iteration
    if state.ended and (state.ended.status != "cancelled" or state.format == 1):
        return
    if job := iteration.audit_job:
        state.docket.take_back(state.docket.all[job], "closed")
    if (job := iteration.interrupted) and isinstance(state.docket.all[job].job, AuditJob):
        iteration.interrupted = None
    iteration.audit_job = iteration.audit = None
