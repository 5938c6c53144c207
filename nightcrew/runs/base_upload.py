"""Puts the commit that a run builds on onto the bus."""

from collections.abc import Sequence
from contextlib import suppress

from common.base import files
from common.base.text import megabytes
from common.base.threads import blocking
from common.git.cache import MOST_PACKS
from common.git.command import GitError
from common.runtime.transfer import bases
from common.runtime.transfer.bundles import Bundles
from nightcrew.host import screen
from nightcrew.host.folder import repository_folder
from nightcrew.project.project import Project


async def send_base(project: Project, bundles: Bundles, *, shared: bool) -> None:
    bundles.cache.cut_history_at(project.run_spec.source.shallow)
    await (_send_what_is_lacking if shared else _send_whole)(project, bundles)


async def _send_what_is_lacking(project: Project, bundles: Bundles) -> None:
    """On top of the nearest base that the bus has, whoever sent that."""
    bus, repository, base = bundles.bus, project.repository, project.run_spec.source.base
    commits, bare = project.history.commits, project.history.bare
    known = await blocking(repository.newest_first, await bases.commits(bus))
    nearest = base if base in known else next(iter(known), None)
    earlier = await bases.find(bus, nearest) if nearest else None
    if (
        earlier
        and {*earlier.commits} >= {*commits}
        and {*earlier.commits, *earlier.bare} >= {*bare}
    ):
        packs = earlier.packs
    else:
        packs = earlier.packs if earlier and len(earlier.packs) < MOST_PACKS else ()
        had = await blocking(repository.newest_first, earlier.commits) if earlier and packs else []
        with bundles.scratch_file() as pack:
            await blocking(repository.pack, commits, pack, had, bare)
            packs += (await bases.upload(bus, pack, _show),)
    await bases.register(
        bus, base, bases.StoredBase(bundles.run, packs, tuple(commits), tuple(bare))
    )


async def _send_whole(project: Project, bundles: Bundles) -> None:
    """To a private bus. Its roles use this host's caches, which need only what is new."""
    base, repository, cache = project.run_spec.source.base, project.repository, bundles.cache
    with bundles.scratch_file() as pack:
        await blocking(repository.pack, project.history.commits, pack, (), project.history.bare)
        await bundles.send_pack(base, "", pack)
    record, mark = repository_folder(repository) / "last-base", cache.base_mark(base)
    earlier, *history = record.read_text().split() if record.exists() else [mark]
    # The repository may have dropped those commits since.
    with suppress(GitError):
        if earlier != mark and cache.borrow(base, earlier):
            await cache_base(project, base, bundles, history)
    record.parent.mkdir(parents=True, exist_ok=True)
    files.replace_with(record, " ".join([mark, *project.history.commits]).encode())


async def cache_base(
    project: Project, base: str, bundles: Bundles, had: Sequence[str] = ()
) -> None:
    """From the repository, less what the cache `had`, since a download may take far longer."""
    cache, history = bundles.cache, project.history
    if base == project.run_spec.source.base and not (cache.has(base) or cache.borrow(base)):
        with bundles.scratch_file() as pack:
            await blocking(project.repository.pack, history.commits, pack, had, history.bare)
            await blocking(cache.unpack, base, pack, large=True)


async def _show(sent: int, size: int) -> None:
    screen.say(f"Sending the base: {megabytes(sent, size)}.")
