"""How what a person does changes a run. Each function says whether the event still applied."""

from msgspec.structs import replace

from common.charter import Charter, Source
from common.events import Answered, Resumed, Ruled
from common.jobs import JudgeJob, WorkJob
from common.run import format_1, together
from common.run.board import Card
from common.run.phases import DELIVERED, UNFINISHED, Busy, Ended, Queued, Ready, Unapproved
from common.run.results import reject
from common.run.state import ChangeApproval, PlanApproval, Question, State, Streak
from common.task import Rejection, Task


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
    state.charter = charter
    state.version += 1
    _forget_audit(state)
    return True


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
        _reopen_run(state)
        state.iteration.gained = gained
        return True
    known = (state.board.cards[task] for task in tasks if task in state.board.cards)
    cards = [card for card in known if card.label in UNFINISHED]
    if cards:
        _start_over(state, cards)
    return bool(cards)


def roll_back(state: State, head: str) -> bool:
    heads = [landing.head for landing in state.landings]
    if head not in heads[:-1]:
        return False
    kept = heads.index(head) + 1
    gone = {*heads[kept:], *state.merging.draft.heads}
    stacked = set(together.unstack(state))
    del state.landings[kept:]
    state.withdraw_gate()

    def built_on_what_is_gone(card: Card) -> bool:
        if isinstance(card.phase, Ended):
            return card.delivered_at in gone
        if isinstance(card.phase, Busy):
            posting = state.docket.all[card.phase.job]
            if posting.start in gone and not isinstance(posting.job, JudgeJob):
                return True
        return card in stacked or (card.change is not None and card.change.base in gone)

    _start_over(state, [c for c in state.board.cards.values() if built_on_what_is_gone(c)])
    return True


def move_base(state: State, source: Source) -> bool:
    if source.base == state.base or not state.landings:
        return False
    state.next_source = source
    state.withdraw_gate()
    _reopen_run(state)
    return True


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


def _start_over(state: State, cards: list[Card]) -> None:
    for card in cards:
        card.rung = card.tries_on_rung = card.retries = 0
        card.narrowed, card.change, card.kept = False, None, None
    state.reopen(cards)
    together.drop_stale_repairs(state, cards)
    _reopen_run(state)


def _reopen_run(state: State) -> None:
    if state.ended:
        state.ended, state.iteration.gained = None, 0
    state.iteration.cut = None
    state.streak = Streak()
    state.ledger.outages.clear()
    _forget_audit(state)


def _forget_audit(state: State) -> None:
    if state.ended:
        return
    if job := state.iteration.audit_job:
        state.docket.take_back(state.docket.all[job], "closed")
    state.iteration.audit_job = state.iteration.audit = None
