"""What the rulings say about the judges. These records are the JSON that `rejudge` prints."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations
from statistics import median

from msgspec import Struct

from common.base.statistics import mcnemar, wilson
from common.domain.protocol.jobs import Accept, Verdict, reason_of
from nightcrew.runs.rejudging.cases import Kind, LabelledChange
from nightcrew.runs.rejudging.offline_review import ReviewResult

RECORDED = "the run's judge"
SIGNIFICANT = 0.05

# Each case that every judge has ruled on, with the rulings by model.
Heard = list[tuple[LabelledChange, dict[str, ReviewResult]]]


class Rate(Struct):
    count: int
    of: int
    interval: tuple[float, float] | None


class Score(Struct):
    model: str
    accepted: int
    wrong_acceptances: Rate
    wrong_rejections: Rate
    wrong_acceptances_by_kind: dict[Kind, Rate]
    # None for a model with no known price, which `Scores.spent_usd` leaves out.
    usd: float | None
    tokens: int
    median_seconds: float | None


class PairedErrors(Struct):
    """Two judges on one kind of error."""

    # The cases that only the first got right, and that only the second did.
    only_right: tuple[int, int]
    p: float
    better: str | None


class Comparison(Struct):
    judges: tuple[str, str]
    agreement: Rate
    # Apart, since a judge that refuses everything is best at the one and worst at the other.
    wrong_acceptances: PairedErrors | None = None
    wrong_rejections: PairedErrors | None = None


class Opinion(Struct):
    accepts: bool
    reason: str


class Disagreement(Struct):
    """A case on which the judges differ from each other, or from the truth."""

    task: str
    title: str
    attempt: int
    kind: Kind
    fault: str
    opinions: dict[str, Opinion]


class Scores(Struct):
    run: str
    # Why not every case was heard.
    stopped: str | None
    cases: dict[Kind, int]
    unheard: int
    spent_usd: float
    judges: list[Score]
    comparisons: list[Comparison]
    disagreements: list[Disagreement]
    shared_errors: list[Disagreement]


def score(
    run: str, models: dict[str, bool], heard: Heard, unheard: int, spent: float, stopped: str | None
) -> Scores:
    """`models` says of each whether its price is known."""
    disputes = [(case, _dispute(case, rulings)) for case, rulings in heard]
    views = [
        (case, dispute, {o.accepts for o in dispute.opinions.values()})
        for case, dispute in disputes
    ]
    return Scores(
        run,
        stopped,
        dict(Counter(case.kind for case, _ in heard)),
        unheard,
        round(spent, 8),
        [_score(model, priced, heard) for model, priced in models.items()],
        list(_comparisons([*models], disputes)),
        [dispute for _, dispute, said in views if len(said) > 1],
        [d for case, d, said in views if case.good is not None and said == {not case.good}],
    )


def _score(model: str, priced: bool, heard: Heard) -> Score:
    rulings = [by_model[model] for _, by_model in heard]
    said = [(case, isinstance(by_model[model].verdict, Accept)) for case, by_model in heard]
    bad = [(case.kind, accepts) for case, accepts in said if case.good is False]
    return Score(
        model,
        sum(accepts for _, accepts in said),
        _rate(accepts for _, accepts in bad),
        _rate(not accepts for case, accepts in said if case.good),
        {kind: _rate(accepts for of, accepts in bad if of == kind) for kind in dict(bad)},
        round(sum(ruling.usd for ruling in rulings), 8) if priced else None,
        sum(ruling.tokens for ruling in rulings),
        round(median(ruling.seconds for ruling in rulings), 3) if rulings else None,
    )


def _comparisons(
    models: list[str], disputes: list[tuple[LabelledChange, Disagreement]]
) -> Iterator[Comparison]:
    for one, other in combinations([*models, RECORDED], 2):
        pairs = [
            (case.good, dispute.opinions[one].accepts, dispute.opinions[other].accepts)
            for case, dispute in disputes
            if other in dispute.opinions
        ]
        comparison = Comparison((one, other), _rate(first == second for _, first, second in pairs))
        # The run's judge chose which changes could land, so it cannot be scored on them.
        if other != RECORDED:
            comparison.wrong_acceptances, comparison.wrong_rejections = (
                _contest(
                    (one, other),
                    [(a == good, b == good) for of, a, b in pairs if of is good],
                    models,
                )
                for good in (False, True)
            )
        if pairs:
            yield comparison


def _contest(
    judges: tuple[str, str], right: list[tuple[bool, bool]], models: list[str]
) -> PairedErrors:
    wins, losses = right.count((True, False)), right.count((False, True))
    p = mcnemar(wins, losses)
    # With several pairs, each needs stronger evidence (Bonferroni).
    clear = p * math.comb(len(models), 2) < SIGNIFICANT
    return PairedErrors((wins, losses), p, judges[wins < losses] if clear else None)


def _dispute(case: LabelledChange, rulings: dict[str, ReviewResult]) -> Disagreement:
    verdicts = {model: ruling.verdict for model, ruling in rulings.items()}
    verdicts |= {RECORDED: case.recorded} if case.recorded else {}
    opinions = {judge: _opinion(verdict) for judge, verdict in verdicts.items()}
    return Disagreement(
        case.task.id, case.task.title, case.attempt, case.kind, case.fault, opinions
    )


def _opinion(verdict: Verdict) -> Opinion:
    return Opinion(isinstance(verdict, Accept), reason_of(verdict))


def _rate(trials: Iterable[bool]) -> Rate:
    outcomes = list(trials)
    return Rate(sum(outcomes), len(outcomes), wilson(sum(outcomes), len(outcomes)))
