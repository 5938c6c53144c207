"""Asks a person about the changes on which the judges disagree."""

import sys
from collections.abc import AsyncIterator

from common.base.text import clip
from common.base.threads import blocking
from common.domain.protocol.events import Marked
from common.git.cache import Cache
from nightcrew.host import screen
from nightcrew.runs.rejudging.scorecard import describe
from nightcrew.runs.rejudging.scores import Heard, worth_asking

DIFF_BYTES = 8000
_ANSWERS = {"g": "good", "b": "bad", "s": "skip", "q": "quit"}


async def ask(heard: Heard, cache: Cache) -> AsyncIterator[Marked]:
    """Each mark as soon as it is given, so that an interrupt loses none."""
    disputes = worth_asking(heard)
    for number, (case, dispute) in enumerate(disputes, 1):
        diff = clip((await blocking(cache.diff, case.change)).decode(errors="replace"), DIFF_BYTES)
        screen.say("\n".join([f"\n== {number} of {len(disputes)}", diff, *describe(dispute)]))
        if (answer := _answer()) == "quit":
            return
        if answer != "skip":
            commit, planted = case.key
            yield Marked(case.task.id, commit, answer == "good", planted=planted)


def _answer() -> str:
    while True:
        screen.say("Is this change good or bad? [g]ood, [b]ad, [s]kip, [q]uit")
        if not (line := sys.stdin.readline()):
            return "quit"
        word = line.strip().lower()
        if (word := _ANSWERS.get(word, word)) in _ANSWERS.values():
            return word
