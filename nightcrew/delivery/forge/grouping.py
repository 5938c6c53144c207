"""Joins groups of commits until each passes alone, with few trials."""

from collections.abc import Awaitable, Callable, Sequence

Names = frozenset[str]
Passes = Callable[[Names], Awaitable[bool]]


async def viable(groups: Sequence[str], passes: Passes) -> list[Names]:
    """Every group is in one of the results, and each result has passed. All together must pass."""
    parts = [Names([name]) for name in groups]
    for name in groups:
        alone = Names([name])
        if alone in parts and not await passes(alone):
            others = [part for part in parts if part != alone]
            joined, before = Names(groups), None
            # A part may have been kept only for the sake of one that was shed after it.
            while joined != before:
                within = [part for part in others if part <= joined]
                joined, before = await _shed(joined, within, passes), joined
            parts = [joined, *(part for part in others if not part <= joined)]
    return sorted(parts, key=min)


async def _shed(passing: Names, optional: Sequence[Names], passes: Passes) -> Names:
    """`passing` without those of `optional` that it can do without, found by halving."""
    if not optional:
        return passing
    if await passes(rest := passing.difference(*optional)):
        return rest
    if len(optional) == 1:
        return passing
    middle = len(optional) // 2
    return await _shed(await _shed(passing, optional[:middle], passes), optional[middle:], passes)
