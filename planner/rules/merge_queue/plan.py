"""What a search does next, worked out afresh from its record whenever that has grown."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from weakref import WeakKeyDictionary

from common.domain.protocol.events import (
    Event,
    GatesCancelled,
    HeadRefused,
    PassAccepted,
    SearchEnded,
)
from common.domain.state.search import GateRun, Search, Tree
from common.domain.state.state import State
from planner.rules.merge_queue import coupling, splitting
from planner.rules.merge_queue.blame import Blaming, blame, doubt_the_head
from planner.rules.merge_queue.facts import Facts, WantedRun, inside, union
from planner.rules.merge_queue.probing import Probing, shared
from planner.rules.merge_queue.splitting import Splitting

# Once whole runs or probes have found so many suspects, those are dealt with, and the changes not
# yet tried wait for the next batch. If nothing passed, the circuit breaker can then stop the run.
_ENOUGH, _ENOUGH_BY_PROBES = 64, 256


@dataclass(frozen=True, slots=True)
class SearchPlan:
    """A decision to make now, or else the runs to begin, the most useful first."""

    decision: Event | None = None
    wants: list[WantedRun] = field(default_factory=list)


_latest: WeakKeyDictionary[Search, tuple[object, SearchPlan]] = WeakKeyDictionary()


def plan(state: State, most: int) -> SearchPlan:
    """With no more than `most` runs. The scheduler asks at every step, so it is remembered."""
    search, key = state.merging.search, (state.merging.clock, state.version, most)
    assert search
    if search not in _latest or _latest[search][0] != key:
        _latest[search] = key, _plan(state, most)
    return _latest[search][1]


def _plan(state: State, most: int) -> SearchPlan:
    facts = Facts(state)
    if not facts.search.runs:
        return SearchPlan()
    probing = Probing(facts)
    probed = probing.find_suspects()
    unprobed = splitting.find_suspects(facts, probed, probing.deals_with)
    suspects = probed | union(unprobed)
    enough = len(unprobed) >= _ENOUGH or probed.bit_count() >= _ENOUGH_BY_PROBES
    whole = coupling.whole_failure(facts)
    if enough:
        facts.pending &= suspects | facts.cleared
    parts = Splitting(facts, suspects, union(unprobed))
    if passed := _pass_to_accept(facts):
        return SearchPlan(PassAccepted(passed.job.id, facts.search.unreviewed))
    red = any(test.fails_on_the_head for test in probing.given_up)
    head = doubt_the_head(state, facts, union(unprobed), red)
    if head.failure:
        return SearchPlan(HeadRefused(head.failure.job.id))

    # Each of these holds up all that comes after it.
    coupled = coupling.most_fail_alone(facts, suspects, union(unprobed))
    done = parts.survivors == facts.landed
    may_regroup = not enough and (coupled or (done and unprobed))
    regrouped = coupling.next_try(facts, suspects, coupled) if may_regroup else None
    first = (
        head.wants
        or _run_again(facts, probing, probed)
        or ([regrouped] if regrouped else probing.wants(suspects))
    )
    settled = parts.settled and not first
    needed = first or ([WantedRun("batch", parts.survivors)] if settled and not done else [])
    blaming = Blaming(state, facts, suspects, settled)
    cases = {bit: blaming.by_whole_runs(bit, failure) for bit, failure in unprobed.items()}
    cases |= {bit: blaming.by_probes(bit, tests) for bit, tests in probing.suspects.items()}
    chances = list(_second_chances(facts, suspects, probing, unprobed)) if settled else []
    if done and settled and not chances and all(case.failure for case in cases.values()):
        whole = whole if coupled else None
        return SearchPlan(SearchEnded(blame(facts, cases, whole)))

    confirming = [*chances, *_in_turn(want for case in cases.values() for want in case.wants)]
    if pointless := _pointless(facts, parts, [*needed, *confirming]):
        return SearchPlan(GatesCancelled(pointless))
    if first:
        return SearchPlan(wants=list(islice(_not_out(facts, first), most)))
    searching = list(islice(chain(_not_out(facts, needed), parts.wants()), most))
    wants = chain(searching, _not_out(facts, confirming), parts.guesses(searching))
    return SearchPlan(wants=list(islice(wants, most)))


def _pass_to_accept(facts: Facts) -> GateRun | None:
    search = facts.search
    head = search.heads[-1].commit
    if len(search.runs) == 1 and search.runs[0].outcome.seconds is None:
        return search.runs[0]  # Nothing could be stacked, and that too has to be settled.
    on_head = [run for run in facts.passes if run.job.onto == head and run.outcome.commits]
    best = max(on_head, key=lambda run: run.tree.bit_count(), default=None)
    # A larger tree that is being gated could no longer land, once the head has moved.
    larger = (
        run.tree
        for run in facts.out
        if run.job.onto == head and run.job.purpose != "confirm" and not run.job.tests
    )
    if best and not any(tree != best.tree and not best.tree & ~tree for tree in larger):
        return best
    return None


def _second_chances(
    facts: Facts, suspects: Tree, probing: Probing, unprobed: Collection[Tree]
) -> Iterator[WantedRun]:
    """Whole runs that could yet show some of the suspects to be good."""
    tries = {probing.doubtful(): 2} | dict.fromkeys(coupling.all_but_one(facts, unprobed), 1)
    for group, most in tries.items():
        tree = facts.survivors(suspects) | group
        if group and len(facts.failures_on[tree]) < most and not inside(tree, facts.passing):
            yield WantedRun("batch", tree)


def _run_again(facts: Facts, probing: Probing, probed: Tree) -> list[WantedRun]:
    """A second run on all that is left, if its failure is more likely chance than a change."""
    failures = facts.failures_on[facts.survivors(probed)]
    if len(failures) != 1 or failures[0] not in facts.standing:
        return []
    failure = failures[0]
    named = {clue.test.id for clue in failure.outcome.clues}
    if probing.deals_with(failure):
        return []
    unreproduced = any(test.unreproduced and test.id in named for test in probing.given_up)
    contended = facts.contended(failure)
    if contended or unreproduced or facts.is_flaky(failure):
        return [WantedRun("batch", failure.tree, alone=contended)]
    return []


def _in_turn(wants: Iterable[WantedRun]) -> list[WantedRun]:
    """The run without the suspects comes first, and serves them all. What runs alone comes last."""
    wants = list(wants)
    heads = [want for want in wants if want.purpose == "head"]
    once = [*dict.fromkeys(w for w in heads if not w.tests), *shared(w for w in heads if w.tests)]
    return sorted([*once, *(w for w in wants if w.purpose != "head")], key=lambda want: want.alone)


def _serves(run: GateRun, want: WantedRun) -> bool:
    tests = {test.id for test in run.job.tests}
    return run.tree == want.tree and (not tests.isdisjoint(want.tests) or not (tests or want.tests))


def _not_out(facts: Facts, wants: list[WantedRun]) -> Iterator[WantedRun]:
    spare = list(facts.out)
    for want in wants:
        if run := next((run for run in spare if _serves(run, want)), None):
            spare.remove(run)
        else:
            yield want


def _pointless(facts: Facts, parts: Splitting, wanted: list[WantedRun]) -> tuple[str, ...]:
    def is_useful(run: GateRun) -> bool:
        if any(_serves(run, want) for want in wanted):
            return True
        if run.job.tests:
            return False
        if run.job.purpose in ("split", "prefix"):
            return not parts.is_pointless(run.tree, run.job.purpose)
        return run.tree == parts.survivors != facts.landed and not parts.unexplained

    return tuple(run.job.id for run in facts.out if not is_useful(run))
