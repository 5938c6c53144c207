"""The `[commit]` table of a mission, and the messages that follow from it."""

import re
from collections.abc import Sequence

from common.base.text import one_line
from common.domain.mission.section import Section, Text

PLACEHOLDER = re.compile(r"\{(\w*)\}")
FIELDS = ("title", "name", "goal", "task")
SUBJECT_LENGTH, FIELD_LENGTH = 72, 500

_TRAILER = re.compile(r"[\w-]+: ")
# What git, a forge or a sign-off check would act on at the start of a line.
_ACTED_ON = re.compile(r"\s*(---|([\w-]+-by|nightcrew-task|change-id)\s*:)", re.IGNORECASE)


class CommitSpec(Section, frozen=True):
    message: Text | None = None
    signoff: bool = False
    sign: bool = False
    squash: bool = False

    @property
    def rewrites(self) -> bool:
        """Whether the branch gets other commits than the gated ones, with the same trees."""
        return self.sign or self.squash


def words(spec: CommitSpec, *, name: str, goal: str, title: str, tasks: Sequence[str]) -> str:
    """A message without nightcrew's trailers. Each field stays on its line, and is only text."""
    if spec.message is None:
        lines = [one_line(f"{name}: {title}", SUBJECT_LENGTH), "", one_line(goal, FIELD_LENGTH)]
        return "\n".join(map(_as_text, lines))
    fields = dict(zip(FIELDS, (title, name, goal, ", ".join(tasks)), strict=True))

    def filled(line: str) -> str:
        text = PLACEHOLDER.sub(lambda field: one_line(fields[field[1]], FIELD_LENGTH), line)
        return text if _ACTED_ON.match(line) else _as_text(text)

    return "\n".join(filled(line.rstrip()) for line in spec.message.strip().splitlines())


def with_trailers(spec: CommitSpec, text: str, tasks: Sequence[str], committer: str) -> str:
    """Git reads trailers only in the last paragraph, so ours join those that end the template."""
    trailers = [f"Nightcrew-Task: {one_line(task)}" for task in tasks]
    trailers += [f"Signed-off-by: {committer}"] * spec.signoff
    *before, last = re.split(r"\n\s*\n", (spec.message or "").strip())
    joins = before and all(map(_TRAILER.match, last.splitlines()))
    return "\n".join([text, *([] if joins else [""]), *trailers])


def _as_text(line: str) -> str:
    return f'"{line}"' if _ACTED_ON.match(line) else line
