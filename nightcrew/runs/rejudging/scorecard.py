"""The scores of `rejudge`, for a terminal."""

from collections.abc import Iterator

from common.base.text import count, dollars, duration, one_line
from nightcrew.runs.rejudging.cases import Kind
from nightcrew.runs.rejudging.scores import Comparison, Disagreement, Rate, Score, Scores

DISPUTES_SHOWN = 20

_KINDS: dict[Kind, str] = {
    "landed": "landed",
    "planted": "with a planted fault",
    "gate": "rejected by the gate",
    "person": "rejected by a person",
    "unknown": "of unknown truth",
    "marked_good": "marked good",
    "marked_bad": "marked bad",
}


def scorecard(scores: Scores) -> str:
    cases = sum(scores.cases.values())
    mix = ", ".join(f"{number} {_KINDS[kind]}" for kind, number in scores.cases.items())
    lines = [f"Run {scores.run}, {count(cases, 'change')} rejudged{mix and ': '}{mix}."]
    if scores.stopped:
        lines.append(f"Stopped with {scores.unheard} left: {scores.stopped}.")
    if cases:
        for judge in scores.judges:
            lines += _judge(judge, cases)
        lines += ["", *(line for pair in scores.comparisons for line in _comparison(pair))]
        lines += _disputes("Disagreements", scores.disagreements)
        lines += _disputes("Errors that every judge made", scores.shared_errors)
        lines += ["", "Intervals are 95%."]
        if scores.cases.keys() & {"landed", "planted"}:
            lines.append(
                "Until you mark it, a change that landed is taken to be good, and one with a "
                "planted fault bad.\nTo go through the disputed ones, run this again with --ask. "
                "`nightcrew mark TASK good|bad` marks one."
            )
    unpriced = ", without the models that have no price" * any(j.usd is None for j in scores.judges)
    lines.append(f"This command spent {dollars(scores.spent_usd)}{unpriced}.")
    return "\n".join(lines)


def _judge(judge: Score, cases: int) -> Iterator[str]:
    yield f"\n{judge.model}"
    yield f"  wrong acceptances  {_rate(judge.wrong_acceptances)}"
    if len(kinds := judge.wrong_acceptances_by_kind) > 1:
        yield from (f"    {rate.count} of {rate.of} {_KINDS[k]}" for k, rate in kinds.items())
    yield f"  wrong rejections   {_rate(judge.wrong_rejections)}"
    yield f"  unreadable         {judge.unreadable.count} of {judge.unreadable.of}"
    price = "no known price" if judge.usd is None else dollars(judge.usd / cases)
    yield (
        f"  each review        {price}, {judge.tokens // cases:,} tokens, "
        f"median {duration(judge.median_seconds or 0)}"
    )


def _comparison(pair: Comparison) -> Iterator[str]:
    one, other = pair.judges
    yield f"{one} and {other} agree on {_rate(pair.agreement)}."
    contests = {"acceptances": pair.wrong_acceptances, "rejections": pair.wrong_rejections}
    for errors, contest in contests.items():
        if contest:
            (wins, losses), better = contest.only_right, contest.better
            verdict = f"{better} is better" if better else "this sample cannot tell them apart"
            if better and contest.assumed:
                verdict += f" if {count(contest.assumed, 'assumed label')} can be trusted"
            evidence = f"only {one} was right on {wins}, only {other} on {losses}"
            yield f"  On wrong {errors}, {verdict}: {evidence} (p = {contest.p:.2g})."


def _disputes(heading: str, disputes: list[Disagreement]) -> Iterator[str]:
    if disputes:
        yield f"\n{heading} ({len(disputes)}):"
    for dispute in disputes[:DISPUTES_SHOWN]:
        yield from describe(dispute)
    if len(disputes) > DISPUTES_SHOWN:
        yield f"  and {len(disputes) - DISPUTES_SHOWN} more, which --json lists"


def describe(dispute: Disagreement) -> Iterator[str]:
    what = f"{dispute.task}, attempt {dispute.attempt} ({one_line(dispute.title, 80)})"
    fault = f": {one_line(dispute.fault, 300)}" if dispute.fault else ""
    yield f"  {what}, {_KINDS[dispute.kind]}{fault}"
    for judge, opinion in dispute.opinions.items():
        verb = "accepts" if opinion.accepts else "rejects" if opinion.readable else "is unreadable"
        yield f"    {judge} {verb}: {one_line(opinion.reason, 300)}"


def _rate(rate: Rate) -> str:
    if rate.interval is None:
        return "not known: there is no such case"
    low, high = rate.interval
    return f"{rate.count} of {rate.of} ({rate.count / rate.of:.0%}; {low:.0%} to {high:.0%})"
