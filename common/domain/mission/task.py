"""A task, the change that an attempt at it makes, and the ways an attempt can be refused."""

from typing import Literal

from msgspec.structs import replace

from common.base.record import Record

# How much of a command's output travels in the log. The job's transcript keeps the rest.
EVIDENCE_BYTES = 6000


class Finding(Record, frozen=True):
    """One complaint of a linter or a type checker."""

    path: str
    line: int
    rule: str
    message: str
    column: int = 0

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.rule} {self.message}"


class CheckRepair(Record, frozen=True):
    """A worker's correction of a check that a model wrote. The reviewer has to consent."""

    reason: str
    command: str | None = None
    # Files of the check that the initializer protected, and that the change may edit.
    files: tuple[str, ...] = ()


class Task(Record, frozen=True):
    id: str
    title: str
    description: str = ""
    paths: tuple[str, ...] = ()
    check: str | None = None
    after: tuple[str, ...] = ()
    # How a judge verifies a feature, in words.
    steps: tuple[str, ...] = ()
    # An area goes to a sub-planner and a skeleton to the initializer. Paths that `find` or
    # `glob` put in one group are independent of each other. A repair mends the whole change of
    # `planner.together`, and may edit any path.
    kind: Literal["feature", "group", "area", "skeleton", "repair"] = "feature"
    # The list that the task came from says that it already passes.
    done: bool = False
    # The landed feature that this task does again, because its check has stopped passing.
    reopens: str | None = None
    # With `planner.findings`: the first of those in each of its paths.
    findings: tuple[Finding, ...] = ()
    # Only the tasks that a model planned have what follows.
    # The entry of the plan whose `find` made this task, and its command, which is the first rung.
    family: str = ""
    command: str | None = None
    # Paths that a worker has added to the scope. They are no part of `{paths}`.
    widened: tuple[str, ...] = ()
    # Files from which the change may delete tests, if the reviewer consents.
    obsolete_tests: tuple[str, ...] = ()
    check_repair: CheckRepair | None = None

    @property
    def repaired_files(self) -> tuple[str, ...]:
        return self.check_repair.files if self.check_repair else ()

    def worded_as(self, other: "Task") -> "Task":
        """With all of `other` that can change once a task is scheduled."""
        words = {key: getattr(other, key) for key in ("title", "description", "check", "steps")}
        return replace(self, **words)


class Change(Record, frozen=True):
    """What a worktree held, as one commit on top of the commit that it started from."""

    base: str
    commit: str

    @property
    def empty(self) -> bool:
        return self.commit == self.base


Cause = Literal[
    "command",
    "timeout",
    "check",
    "gate",
    "review",
    "unchanged",
    "looping",
    "refusal",
    "plan",
    "scope",
    "protected",
    "gaming",
    "secret",
    "unstorable",
    "dependencies",
    "denied",
    "dropped",
    "budget",
    "request",
    "no_verdict",
    "setup",
    "crash",
]
Kind = Literal["tool", "judgement", "permission", "provider", "environment"]

KINDS: dict[Cause, Kind] = {
    "command": "tool",
    "timeout": "tool",
    "check": "judgement",
    "gate": "judgement",
    "review": "judgement",
    "unchanged": "judgement",
    "looping": "judgement",
    "refusal": "judgement",
    "plan": "judgement",
    "scope": "permission",
    "protected": "permission",
    "gaming": "permission",
    "secret": "permission",
    "unstorable": "permission",
    "dependencies": "permission",
    "denied": "permission",
    "dropped": "permission",
    "budget": "permission",
    "request": "provider",
    "no_verdict": "provider",
    "setup": "environment",
    "crash": "environment",
}


class Rejection(Record, frozen=True):
    """Why an attempt did not land, with the evidence."""

    cause: Cause
    reason: str
    output: str = ""
    # The paths at fault, if the judge can tell.
    suspects: tuple[str, ...] = ()
    # The job whose transcript has the whole output, if that is none of the task's own jobs.
    job: str | None = None


class FailedTest(Record, frozen=True):
    """A test that failed, named so that its runner can run it again."""

    id: str
    # From the repository's root. Empty if the runner does not say.
    file: str = ""


class Refused(Exception):
    """Ends a job at once, with a rejection as its result."""

    def __init__(self, rejection: Rejection) -> None:
        super().__init__(rejection.reason)
        self.rejection = rejection


class Setback(Record, frozen=True):
    """A refused attempt, as later attempts are told of it."""

    attempt: int
    rejection: Rejection
    change: Change | None = None
