"""Shows a worker the accepted change that is most like its own task."""

from contextlib import closing, suppress

from common.agent.prompt import fenced, joined, section
from common.base.text import clip, one_line
from common.base.threads import blocking
from common.domain.mission.relevance import words_in
from common.domain.mission.task import Task
from common.domain.protocol.requests import AcceptedChange
from common.git.cache import Cache
from common.runtime.jobs.job_context import JobContext
from common.runtime.transfer.bundles import Bundles, Lost

# How much of a task is compared: its first files, and the beginning of each.
_FILES, _CHARACTERS = 5, 50_000


async def closest_change(job_context: JobContext, task: Task, space: int) -> str:
    candidates = []
    for accepted in job_context.briefing.accepted:
        with suppress(Lost):
            if accepted.run:
                bundles = Bundles(job_context.bus, accepted.run)
                with closing(bundles.cache) as cache:
                    cache.cut_history_at(accepted.shallow)
                    await bundles.fetch(accepted.change.commit)
                    return await _shown(cache, accepted, space, "another repository")
            await job_context.fetch(accepted.change.commit)
            candidates.append(accepted)
    if not candidates:
        return ""
    cache, start = job_context.cache, job_context.briefing.start
    best = await blocking(_closest, cache, start, task, candidates)
    return await _shown(cache, best, space, "this run")


async def _shown(cache: Cache, best: AcceptedChange, space: int, where: str) -> str:
    diff = (await blocking(cache.diff, best.change)).decode(errors="replace")
    note = f"For {best.task} ({one_line(best.title, 100)}). Do alike where your task is alike."
    heading = f"A change that the judge has accepted in {where}"
    return section(heading, joined(note, fenced(clip(diff, space, head=0.9))))


def _closest(
    cache: Cache, start: str, task: Task, candidates: list[AcceptedChange]
) -> AcceptedChange:
    """The first of those that removed the most words which this task's files still have."""
    if len(candidates) == 1:
        return candidates[0]
    texts = (cache.text(cache.entry(start, path))[:_CHARACTERS] for path in task.paths[:_FILES])
    own = words_in("\n".join(texts))

    def shared(accepted: AcceptedChange) -> int:
        removed: list[str] = []
        for edit in cache.edits(accepted.change)[:_FILES]:
            old, new = (cache.text(side)[:_CHARACTERS].split("\n") for side in (edit.old, edit.new))
            removed += set(old).difference(new)
        return len(own & words_in("\n".join(removed)))

    return max(candidates, key=shared)
