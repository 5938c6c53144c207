"""A result as parts that each pass the gate alone on the base."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from common.base.text import one_line, some
from common.base.threads import blocking
from common.domain.mission.task import Change
from common.git.cache import Cache
from common.git.merge import merged
from common.git.trees import Conflict
from nightcrew.delivery.forge.grouping import Names, viable
from nightcrew.delivery.forge.proving import Prover

# A path's owners, or its folder.
Labeller = Callable[[str], Iterable[str]]

_SLUG_LENGTH = 50


@dataclass(frozen=True, slots=True)
class Part:
    groups: tuple[str, ...]
    head: str
    # What each of its commits on the result branch became.
    commits: dict[str, str]
    # Why it holds more than one group, if it does.
    note: str | None

    @property
    def label(self) -> str:
        return some(self.groups, 3)

    def branch(self, whole: str) -> str:
        """Not below `whole`, as git cannot have both `a` and `a/b`."""
        name = self.groups[0]
        slug = "-".join(re.findall(r"[a-z0-9_]+", name.lower()))[:_SLUG_LENGTH].strip("-")
        digest = hashlib.sha256(name.encode()).hexdigest()[:6]
        leaf = slug if slug == name else f"{slug or 'part'}.{digest}"
        return f"nightcrew-parts/{whole.removeprefix('nightcrew/')}/{leaf}"


def by_folder(depth: int) -> Labeller:
    return lambda path: ["/".join(path.split("/")[:-1][:depth]) or "top level"]


async def split(cache: Cache, result: Change, labels: Labeller, prover: Prover) -> list[Part]:
    groups = await blocking(_groups, cache, result, labels)
    failures: dict[Names, str | None] = {}
    stacks: dict[Names, dict[str, str]] = {}

    async def passes(names: Names) -> bool:
        if names not in failures:
            commits = [commit for commit, name in groups.items() if name in names]
            try:
                stacks[names] = await blocking(_restack, cache, result.base, commits)
            except Conflict:
                failures[names] = "it does not apply to the base"
            else:
                head = stacks[names][commits[-1]]
                failures[names] = await prover.failure(head, some(sorted(names)))
        return failures[names] is None

    parts = []
    everything = sorted(set(groups.values()))
    # The result is its own stack, and has passed.
    failures[Names(everything)], stacks[Names(everything)] = None, {c: c for c in groups}
    for names in await viable(everything, passes):
        members, commits = tuple(sorted(names)), stacks[names]
        causes = [f"{n} fails alone ({why})" for n in members if (why := failures.get(Names([n])))]
        note = f"Kept together: {some(members)}, because {some(causes, 3)}." if causes else None
        parts.append(Part(members, [*commits.values()][-1], commits, note))
    return parts


def _groups(cache: Cache, result: Change, labels: Labeller) -> dict[str, str]:
    """Each commit's group, oldest first. A commit stays whole, so it may have several labels."""
    groups = {}
    for commit, files in reversed(cache.file_stats(result).items()):
        found = sorted({label for file in files for label in labels(file.path)})
        groups[commit] = one_line(" + ".join(found), 1000) or "unowned"
    return groups


def _restack(cache: Cache, base: str, commits: list[str]) -> dict[str, str]:
    """With the same authors, dates and messages, so that every host makes the same commits."""
    objects, head, tree, made = cache.objects, base, cache.objects.tree_of(base), {}
    for commit in commits:
        _, parent, rest = objects.read(bytes.fromhex(commit)).split(b"\n", 2)
        change = Change(parent.removeprefix(b"parent ").decode(), commit)
        tree = merged(cache, tree, change)
        header = f"tree {tree.hex()}\nparent {head}\n".encode()
        made[commit] = head = objects.write("commit", header + rest).hex()
    cache.mark_complete(head)
    return made
