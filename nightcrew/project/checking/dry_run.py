"""Worktrees on a project's base, with no bus and no run, which leave no trace."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from common.git.cache import Cache
from common.runtime.jobs.process_context import holder_name
from common.runtime.workspaces.pool import WorkspacePool
from common.runtime.workspaces.worktree_root import WorktreeRoot, new_name
from nightcrew.project.project import Project

# Takes a line, or several, of what `check` has found.
Show = Callable[[str], None]


@contextmanager
def dry_run(project: Project, purpose: str) -> Iterator[tuple[Cache, WorkspacePool]]:
    with scratch_pool(purpose) as (cache, pool):
        cache.cut_history_at(project.run_spec.source.shallow)
        with tempfile.TemporaryFile(buffering=0, dir=cache.path) as pack:
            project.repository.pack(project.history.commits, pack, bare=project.history.bare)
            cache.unpack(project.run_spec.source.base, pack, large=True)
        yield cache, pool


@contextmanager
def scratch_pool(purpose: str) -> Iterator[tuple[Cache, WorkspacePool]]:
    """With an empty cache."""
    with (
        closing(WorktreeRoot(holder_name(f"{purpose}-{new_name()}", os.getpid()))) as root,
        closing(Cache(root.folder / "cache")) as cache,
        closing(WorkspacePool(cache, root.folder / new_name())) as pool,
    ):
        yield cache, pool
