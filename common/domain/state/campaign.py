"""What the runs of a campaign share: one budget, and what they have learned.

Their schedulers write these records to one journal. The names of the records and their fields
are a stored format.
"""

from common.base.record import Record, Tagged
from common.domain.mission.relevance import with_lessons
from common.domain.mission.run_spec import Lesson
from common.domain.protocol.requests import AcceptedChange
from common.domain.state.ledger import Spend

# A host may have to download a repository for each one.
EXAMPLES_PER_RUNG = 3
# In a run's id, it follows the id of the campaign. No other id has it.
SEPARATOR = "_"


def campaign_of(run: str) -> str | None:
    campaign, found, _ = run.partition(SEPARATOR)
    return campaign if found else None


class Used(Tagged, frozen=True):
    """All that a run has taken from the budget. It replaces the run's earlier records."""

    run: str
    spent: Spend
    reserved: Spend
    # The sequence of the last decision in the run's log that its writer knew of.
    written: int


class Learned(Tagged, frozen=True):
    run: str
    lessons: tuple[Lesson, ...]


class Example(Tagged, frozen=True):
    change: AcceptedChange
    rung: int


SharedRecord = Used | Learned | Example


class Elsewhere(Record, frozen=True):
    """The campaign's other runs, as one run's scheduler sees them."""

    spent: Spend = Spend()
    reserved: Spend = Spend()
    lessons: tuple[Lesson, ...] = ()
    examples: tuple[Example, ...] = ()


class Shared:
    """The fold of the journal."""

    def __init__(self) -> None:
        self.used: dict[str, Used] = {}
        self.lessons: tuple[Lesson, ...] = ()
        # How many of each run's lessons are in the journal.
        self.lessons_from: dict[str, int] = {}
        self.examples: tuple[Example, ...] = ()

    def apply(self, record: SharedRecord) -> None:
        match record:
            case Used():
                self.used[record.run] = record
            case Learned(run, lessons):
                self.lessons = tuple(with_lessons(self.lessons, lessons))
                self.lessons_from[run] = self.lessons_from.get(run, 0) + len(lessons)
            case Example():
                self.examples += (record,)

    def apart_from(self, run: str) -> Elsewhere:
        others = [used for used in self.used.values() if used.run != run]
        return Elsewhere(
            sum((used.spent for used in others), Spend()),
            sum((used.reserved for used in others), Spend()),
            self.lessons,
            tuple(example for example in self.examples if example.change.run != run),
        )
