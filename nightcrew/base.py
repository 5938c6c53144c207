"""Puts the commit that a run builds on onto the bus."""

from contextlib import suppress

from common import files
from common.bundles import Bundles
from common.git.command import GitError
from common.threads import blocking
from nightcrew.local.folder import repository_folder
from nightcrew.project import Project


async def send_base(project: Project, bundles: Bundles) -> None:
    """Whole, and also as what is new since the last one, which is all that most hosts lack."""
    source, repository = project.charter.source, project.repository
    commits, bare = project.history.commits, project.history.bare
    bundles.cache.cut_history_at(source.shallow)
    record, mark = repository_folder(repository) / "last-base", bundles.cache.base_mark(source.base)
    earlier, *history = record.read_text().split() if record.exists() else [mark]
    if earlier != mark:
        # The repository may have dropped those commits since.
        with suppress(GitError), bundles.scratch_file() as pack:
            await blocking(repository.pack, commits, pack, history, bare)
            await bundles.send_update(source.base, pack, earlier)
    with bundles.scratch_file() as pack:
        await blocking(repository.pack, commits, pack, (), bare)
        await bundles.send_base(source.base, pack)
    record.parent.mkdir(parents=True, exist_ok=True)
    files.replace_with(record, " ".join([mark, *commits]).encode())
