"""Changes that fail one by one may pass together, once the one that is really bad is left out."""

from collections.abc import Collection, Iterator

from common.domain.state.search import GateRun, Tree
from planner.rules.merge_queue.facts import Facts, WantedRun, inside, union

_LEAST_SUSPECTS = 3
# How often the changes that a failure points to are left out, all at once and one by one.
_TRIES = 3


def most_fail_alone(facts: Facts, suspects: Tree, unprobed: Tree) -> bool:
    """Of those that have been tried. Probes say that only once the survivors have landed."""
    good = facts.cleared if unprobed else facts.survivors(suspects)
    return suspects.bit_count() >= max(_LEAST_SUSPECTS, (good & ~suspects).bit_count() + 1)


def whole_failure(facts: Facts) -> GateRun | None:
    failures = facts.failures_on[facts.survivors(0)]
    return failures[-1] if failures else None


def next_try(facts: Facts, suspects: Tree, likely: bool) -> WantedRun | None:
    """`likely` is whether most changes fail alone."""
    for tree in _trees(facts, suspects, likely):
        untried = not (facts.failures_on[tree] or inside(tree, facts.passing))
        if untried and (tree & suspects).bit_count() > 1:
            return WantedRun("batch", tree)
    return None


def all_but_one(facts: Facts, suspects: Collection[Tree]) -> list[Tree]:
    """With three suspects and no word on why, two may be a good pair that the third has spoilt."""
    silent = not any(run.outcome.pointed for run in facts.failures)
    return [union(suspects) ^ bit for bit in suspects] if silent and len(suspects) == 3 else []


def _trees(facts: Facts, suspects: Tree, likely: bool) -> Iterator[Tree]:
    everything = tree = facts.survivors(0)
    if likely:
        yield everything
    if not (whole := whole_failure(facts)) or not (likely or facts.pointed(whole) & suspects):
        return
    for _ in range(_TRIES if likely else 1):
        if failures := facts.failures_on[tree]:
            yield (tree := tree & ~facts.pointed(failures[-1]))
    for task in whole.outcome.pointed[:_TRIES] if likely else ():
        yield everything & ~(facts.search.tree_of([task]) & facts.pending)
