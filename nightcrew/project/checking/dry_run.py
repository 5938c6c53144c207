"""Worktrees on a project's base, with no bus and no run, which leave no trace."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager

from common.git.cache import Cache
from common.runtime.jobs.process_context import Grounds, holder_name
from common.runtime.workspaces.pool import Workspace
from nightcrew.project.project import Project


@contextmanager
def rehearsal(project: Project, purpose: str) -> Iterator[tuple[Cache, Workspace]]:
    source = project.charter.source
    with (
        closing(Grounds(holder_name(purpose, os.getpid()))) as grounds,
        closing(Cache(grounds.folder / "cache")) as cache,
        closing(Workspace(cache, grounds.folder / "worktrees")) as workspace,
    ):
        cache.cut_history_at(source.shallow)
        with tempfile.TemporaryFile(buffering=0, dir=grounds.folder) as pack:
            project.repository.pack(project.history.commits, pack, bare=project.history.bare)
            cache.unpack(source.base, pack, large=True)
        yield cache, workspace
