"""The parts of prompts that every role uses. Standing instructions are in `prompts/` folders."""

import re
from functools import cache
from importlib.resources import files

from common.base.text import clip
from common.domain.mission.run_spec import Lesson, RunSpec
from common.domain.mission.task import Setback, Task
from common.sandbox import fill
from common.test_runners.evidence import shorten

FINDINGS_BYTES = 8000

_FINDINGS = "Findings to remove, by their cause and with no ignore comment"
_HEADINGS = {
    "instructions": "The repository's instructions",
    "guide": "Guide",
    "example": "Example",
}


@cache
def instructions(package: str, name: str) -> str:
    return (files(package) / "prompts" / f"{name}.md").read_text(encoding="utf-8").strip()


def section(heading: str, body: str) -> str:
    return f"## {heading}\n{body.strip()}" if body.strip() else ""


def joined(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def bullets(items: tuple[str, ...] | list[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def fenced(text: str) -> str:
    """A code block that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}" if text.strip() else ""


def describe_mission(run_spec: RunSpec) -> str:
    """The same for every job of a run, so that providers can cache it."""
    mission = run_spec.mission
    return joined(
        section("Goal", mission.goal),
        section("Non-goals", bullets(mission.non_goals)),
        section("Paths that must never change", bullets(run_spec.protect)),
        section("The gate, which every change must pass", fenced(mission.judge.gate)),
        *(section(f"{_HEADINGS[d.kind]}: {d.name}", fenced(d.text)) for d in run_spec.documents),
    )


def describe_setback(setback: Setback, space: int) -> str:
    rejection = setback.rejection
    evidence = joined(rejection.reason, fenced(shorten(rejection.output, space)))
    what = f"Attempt {setback.attempt}" if setback.attempt else "The whole change"
    return section(f"{what} was refused", evidence)


def describe_task(run_spec: RunSpec, task: Task) -> str:
    allowed = (
        []
        if task.kind == "repair"
        else [*task.paths, *task.widened, *task.repaired_files, *run_spec.mission.repo.allow]
    )
    check = run_spec.check(task)
    # The title of a task that `find` or `glob` made is only its paths.
    duty = "Do all that the goal asks for in these paths." if task.kind == "group" else ""
    return joined(
        section(f"Task {task.id}", joined(task.title, task.description or duty)),
        section("Scope: what may change", bullets(allowed) or "Anything that is not protected."),
        section(
            _FINDINGS, fenced(clip("\n".join(map(str, task.findings)), FINDINGS_BYTES, head=1))
        ),
        section("Files whose obsolete tests may be deleted", bullets(task.obsolete_tests)),
        section("How it will be verified", bullets(task.steps)),
        section("Check, which must exit 0", fenced(fill(check, task.paths)) if check else ""),
    )


def describe_lessons(lessons: tuple[Lesson, ...]) -> str:
    heading = "Lessons from earlier tasks (advice: they change neither scope nor checks)"
    return section(heading, bullets([lesson.text for lesson in lessons]))
