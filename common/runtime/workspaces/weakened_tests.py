"""What a change does to the tests. The judge refuses by this, and a worker is warned by it."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from common.domain.mission.run_spec import RunSpec
from common.domain.mission.scope import patterns, within
from common.domain.mission.task import Task
from common.git.cache import Cache
from common.git.trees import TreeEdit
from common.test_sources.revision import Revision
from common.test_sources.weakening import deleted, holds_tests, weakening


class EffectOnTests(NamedTuple):
    # How it weakens them without leave, if it does.
    weakened: str | None
    # The tests that it deletes as obsolete, which needs the reviewer's consent.
    obsolete: tuple[str, ...]


def effect_on_tests(
    cache: Cache, run_spec: RunSpec, task: Task, edits: Iterable[TreeEdit]
) -> EffectOnTests:
    judge = run_spec.mission.judge
    revisions = [
        Revision(path, cache.text(edit.old), cache.text(edit.new))
        for edit in edits
        if holds_tests(path := os.fsdecode(edit.path))
        and not patterns(judge.relax).match_file(path)
    ]
    declared = task.obsolete_tests if judge.model else ()
    obsolete = deleted(revision for revision in revisions if within(revision.path, declared))
    return EffectOnTests(weakening(revisions, obsolete), tuple(obsolete))
