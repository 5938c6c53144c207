"""What a job learns from other tasks. It is chosen when the job is claimed, so it is up to date."""

from collections import Counter
from heapq import nlargest

from common.base.text import one_line
from common.domain.mission.relevance import nearness, overlap, with_lessons, words
from common.domain.mission.run_spec import Lesson
from common.domain.mission.task import Task
from common.domain.protocol.jobs import Job, JudgeJob, PlanJob, WorkJob
from common.domain.protocol.requests import AcceptedChange
from common.domain.state.phases import Queued, Stacked
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow

LESSONS, CHANGES, REFUSALS = 6, 3, 3


def lessons(state: State, job: Job) -> tuple[Lesson, ...]:
    known = list(dict.fromkeys((*state.elsewhere.lessons, *state.lessons)))
    if not (known and isinstance(job, WorkJob | PlanJob)):
        return ()
    task = job.task or Task("", "")
    failures = (s.rejection for s in job.setbacks) if isinstance(job, WorkJob) else ()
    own = words(" ".join([_about(task), *(f"{f.reason} {f.output}" for f in failures)]))
    goal = words(state.mission.goal)
    spread = Counter(word for lesson in known for word in words(lesson.text))

    def relevance(lesson: Lesson) -> float:
        """A word counts for less the more lessons have it."""
        said = words(lesson.text)
        shared = sum((2 * (word in own) + (word in goal)) / spread[word] for word in said)
        return shared + nearness(task.paths, lesson.paths)

    return tuple(with_lessons((), nlargest(LESSONS, reversed(known), key=relevance)))


def accepted_changes(state: State, job: Job) -> tuple[AcceptedChange, ...]:
    """The closest first."""
    if not (isinstance(job, WorkJob) and state.run_spec.rung(job.task, job.rung).reads_prompt):
        return ()

    def stands(row: TaskRow) -> bool:
        return row.label == "accepted" or type(row.phase) in (Queued, Stacked)

    def closeness(row: TaskRow) -> float:
        # One that took the same rung shows how to do what the rungs below could not.
        return _likeness(job.task, row.task) + 2 * (row.rung >= job.rung) + bool(row.commit) / 2

    near = (state.tasks.rows[task] for task in state.experience.accepted_near(job.task))
    closest = nlargest(CHANGES, filter(stands, near), key=closeness)
    best = max((row.rung for row in closest), default=-1)
    # Another repository's is for when this run has nothing as good yet.
    better = [x for x in state.elsewhere.examples if best < min(x.rung, job.rung)]
    if better:
        return (max(better, key=lambda example: min(example.rung, job.rung)).change,)
    return tuple(AcceptedChange(r.id, r.task.title, r.change) for r in closest if r.change)


def refusals(state: State, job: Job) -> tuple[str, ...]:
    """Why other tasks like this one were refused."""
    if not (state.experience.refusals and isinstance(job, WorkJob | JudgeJob)):
        return ()
    task = job.task
    others = (pair for pair in state.experience.refusals if pair[0].id != task.id)
    rated = ((_likeness(task, other), other, reason) for other, reason in others)
    return tuple(
        f"{other.id} ({one_line(other.title, 80)}): {one_line(reason, 600)}"
        for likeness, other, reason in nlargest(REFUSALS, rated, key=lambda each: each[0])
        if likeness >= 1
    )


def _likeness(one: Task, other: Task) -> float:
    same_duty = one.kind == other.kind == "group" and one.family == other.family
    wording = overlap(words(_about(one)), words(_about(other)))
    return nearness(one.paths, other.paths) + same_duty + 3 * wording


def _about(task: Task) -> str:
    return " ".join([task.title, task.description[:2000], *task.paths[:20]])
