"""Which lessons a task is given."""

from common.domain.mission.mission import JudgeSpec, Mission, PlannerSpec, Rung
from common.domain.mission.relevance import with_lessons
from common.domain.mission.run_spec import Lesson, RunSpec, Source
from common.domain.mission.task import Task
from common.domain.protocol.jobs import WorkJob
from common.domain.state.state import State
from planner.rules import advice

TOPICS = ("billing", "search", "cart", "login", "export", "mail", "cache", "queue")


def lesson(text, *paths):
    return Lesson(text[:6], text, "run", "t1", paths)


def test_the_oldest_lesson_comes_first_if_it_is_about_the_task():
    mission = Mission("job", "Tidy up.", PlannerSpec(), (Rung(model="m"),), JudgeSpec("true"))
    state = State(RunSpec(mission, Source("base")), 0.0)
    state.lessons = [lesson(f"Mind {topic} {topic}s.", f"{topic}/x.py") for topic in TOPICS]
    task = Task("a", "Round the totals", paths=("billing/total.py",))

    given = advice.lessons(state, WorkJob("j1", task, 1, 0))

    assert given[0] == state.lessons[0]
    assert len(given) == advice.LESSONS


def test_a_lesson_that_differs_only_in_its_files_or_a_word_is_kept_once():
    texts = [
        "Import the alias in src/cart.py too, or the check fails on it.",
        "Import the alias in lib/login.py too, or the check still fails on it.",
        "Run the generator after editing a schema.",
    ]

    assert [each.text for each in with_lessons((), map(lesson, texts))] == [texts[0], texts[2]]
