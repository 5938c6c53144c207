"""The findings before and after a run, by rule."""

from msgspec import Struct

from common.domain.state.state import State


class RuleCount(Struct):
    rule: str
    before: int
    # None until the branch has been looked at, at the end of an iteration.
    after: int | None


def rule_counts(state: State) -> list[RuleCount]:
    before, audit = state.findings.before or {}, state.iteration.audit
    after = audit.findings if audit else None
    return [
        RuleCount(rule, before.get(rule, 0), None if after is None else after.get(rule, 0))
        for rule in before | (after or {})
    ]


def totals(state: State) -> str | None:
    if not (counts := rule_counts(state)):
        return None
    left = "" if counts[0].after is None else f", {sum(c.after or 0 for c in counts):,} after"
    return f"Findings: {sum(c.before for c in counts):,} before{left}."
