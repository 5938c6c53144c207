"""Worktrees on a project's base, with no bus and no run, which leave no trace."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager

from common.git.cache import Cache
from common.runtime.jobs.process_context import holder_name
from common.runtime.workspaces.pool import WorkspacePool
from common.runtime.workspaces.worktree_root import WorktreeRoot, new_name
from nightcrew.project.project import Project


@contextmanager
def dry_run(project: Project, purpose: str) -> Iterator[tuple[Cache, WorkspacePool]]:
    source = project.run_spec.source
    with (
        closing(WorktreeRoot(holder_name(purpose, os.getpid()))) as root,
        closing(Cache(root.folder / "cache")) as cache,
        closing(WorkspacePool(cache, root.folder / new_name())) as pool,
    ):
        cache.cut_history_at(source.shallow)
        with tempfile.TemporaryFile(buffering=0, dir=root.folder) as pack:
            project.repository.pack(project.history.commits, pack, bare=project.history.bare)
            cache.unpack(source.base, pack, large=True)
        yield cache, pool
