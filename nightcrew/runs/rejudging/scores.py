"""What the rulings say about the judges. These records are the JSON that `rejudge` prints."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations
from statistics import median

from msgspec import Struct

from common.base.statistics import mcnemar, wilson
from common.domain.protocol.jobs import NO_VERDICT, Accept, Verdict, reason_of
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
    # Reviews with no verdict that could be read. The rates of errors leave them out.
    unreadable: Rate


class PairedErrors(Struct):
    """Two judges on one kind of error."""

    # The cases that only the first got right, and that only the second did.
    only_right: tuple[int, int]
    p: float
    better: str | None
    # How many of the cases in `only_right` have a label that is only assumed.
    assumed: int


class Comparison(Struct):
    judges: tuple[str, str]
    agreement: Rate
    # Apart, since a judge that refuses everything is best at the one and worst at the other.
    wrong_acceptances: PairedErrors | None = None
    wrong_rejections: PairedErrors | None = None


class Opinion(Struct):
    accepts: bool
    reason: str
    readable: bool


class Disagreement(Struct):
    """A case on which the judges differ from each other, or from the truth."""

    task: str
    title: str
    attempt: int
    kind: Kind
    fault: str
    opinions: dict[str, Opinion]
    planted: bool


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
    views = [(case, dispute, _views(dispute)) for case, dispute in disputes]
    return Scores(
        run,
        stopped,
        dict(Counter(case.kind for case, _ in heard)),
        unheard,
        round(spent, 8),
        [_score(model, priced, heard) for model, priced in models.items()],
        list(_comparisons([*models], disputes)),
        [d for case, d, said in sorted(views, key=lambda v: not _is_open(v[0])) if len(said) > 1],
        [d for case, d, said in views if case.good is not None and said == {not case.good}],
    )


def worth_asking(heard: Heard) -> list[tuple[LabelledChange, Disagreement]]:
    """The cases that no person has settled: where judges disagree, then where all are "wrong"."""
    disputes = [(case, _dispute(case, rulings)) for case, rulings in heard if _is_open(case)]
    split = [(case, d) for case, d in disputes if len(_views(d)) > 1]
    return split + [(c, d) for c, d in disputes if c.assumed and _views(d) == {not c.good}]


def _is_open(case: LabelledChange) -> bool:
    return case.assumed or case.good is None


def _views(dispute: Disagreement) -> set[bool]:
    return {opinion.accepts for opinion in dispute.opinions.values() if opinion.readable}


def _score(model: str, priced: bool, heard: Heard) -> Score:
    rulings = [by_model[model] for _, by_model in heard]
    opinions = [(case, _opinion(by_model[model].verdict)) for case, by_model in heard]
    said = [(case, opinion.accepts) for case, opinion in opinions if opinion.readable]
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
        _rate(not opinion.readable for _, opinion in opinions),
    )


def _comparisons(
    models: list[str], disputes: list[tuple[LabelledChange, Disagreement]]
) -> Iterator[Comparison]:
    for one, other in combinations([*models, RECORDED], 2):
        pairs = [
            (case, said[one].accepts, said[other].accepts)
            for case, said in ((case, dispute.opinions) for case, dispute in disputes)
            if other in said and said[one].readable and said[other].readable
        ]
        comparison = Comparison((one, other), _rate(first == second for _, first, second in pairs))
        # The run's judge chose which changes could land, so it cannot be scored on them.
        if other != RECORDED:
            comparison.wrong_acceptances, comparison.wrong_rejections = (
                _contest(
                    (one, other),
                    [(case, a == good, b == good) for case, a, b in pairs if case.good is good],
                    models,
                )
                for good in (False, True)
            )
        if pairs:
            yield comparison


def _contest(
    judges: tuple[str, str], right: list[tuple[LabelledChange, bool, bool]], models: list[str]
) -> PairedErrors:
    deciding = [(case, first) for case, first, second in right if first != second]
    wins = sum(first for _, first in deciding)
    losses, assumed = len(deciding) - wins, sum(case.assumed for case, _ in deciding)
    p = mcnemar(wins, losses)
    # With several pairs, each needs stronger evidence (Bonferroni).
    clear = p * math.comb(len(models), 2) < SIGNIFICANT
    return PairedErrors((wins, losses), p, judges[wins < losses] if clear else None, assumed)


def _dispute(case: LabelledChange, rulings: dict[str, ReviewResult]) -> Disagreement:
    verdicts = {model: ruling.verdict for model, ruling in rulings.items()}
    verdicts |= {RECORDED: case.recorded} if case.recorded else {}
    opinions = {judge: _opinion(verdict) for judge, verdict in verdicts.items()}
    task, planted = case.task, case.original is not None
    return Disagreement(task.id, task.title, case.attempt, case.kind, case.fault, opinions, planted)


def _opinion(verdict: Verdict) -> Opinion:
    reason, accepts = reason_of(verdict), isinstance(verdict, Accept)
    return Opinion(accepts, reason, accepts or not reason.startswith(NO_VERDICT))


def _rate(trials: Iterable[bool]) -> Rate:
    outcomes = list(trials)
    return Rate(sum(outcomes), len(outcomes), wilson(sum(outcomes), len(outcomes)))
