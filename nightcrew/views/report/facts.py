"""All that the report says. These records are its JSON."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing

import msgspec
from msgspec import Struct

from common.base.masking import known_secrets
from common.base.text import clip, count, each_text, some
from common.base.threads import blocking
from common.bus.log import Log
from common.domain.mission.scope import within
from common.domain.mission.task import Change
from common.domain.protocol.jobs import Accept, Reviewer
from common.domain.state.phases import DELIVERED, LABELS
from common.domain.state.state import State
from common.git.cache import FileStat
from common.runtime.transfer.bundles import Bundles, Lost
from common.test_runners.evidence import shorten
from nightcrew.views.report.attention import Suggestion, suggestions
from nightcrew.views.report.costs import Costs, costs
from nightcrew.views.report.failures import Failures, failures
from nightcrew.views.text import gating, shadowing
from nightcrew.views.text.final_summary import describe_wait, how_to_resume
from nightcrew.views.text.findings import RuleCount, rule_counts
from nightcrew.views.text.narration import opinion
from nightcrew.views.text.summary import status_of, verified_by
from nightcrew.views.text.warnings import idle_workers, warnings_of

DIFF_BYTES, MOST_DOUBTS = 8000, 30


class Share(Struct):
    count: int
    of: int


class Decision(Struct):
    subject: str
    text: str
    command: str


class Landed(Struct):
    task: str
    title: str
    commit: str
    verified: list[str]
    judged_by: Reviewer | None
    attempts: int
    # None once the run's bundles have expired.
    added: int | None
    removed: int | None


class Report(Struct):
    run: str
    goal: str
    status: str
    reason: str | None
    branch: str
    base: str
    head: str
    seconds: float
    tasks: dict[str, int]
    failures: list[Failures]
    decisions: list[Decision]
    warnings: list[str]
    landed: list[Landed]
    gate: str
    gate_runs: int
    not_verified: list[str]
    rates: dict[str, Share]
    costs: Costs
    worth_a_look: list[Suggestion]
    # In Unix time: when the run began, and when it was last worked on.
    started: float
    last_active: float
    findings: list[RuleCount]
    # With `repo.each`.
    repository: str | None = None


async def gather_from(state: State, log: Log, *, attended: bool) -> Report:
    bundles = Bundles(log.bus, log.run)
    with closing(bundles.cache):
        return await gather(state, bundles, attended=attended)


async def gather(state: State, bundles: Bundles, *, attended: bool) -> Report:
    bundles.cache.cut_history_at(state.run_spec.source.shallow)
    if state.head == state.base:
        return report_on(state, {}, attended=attended)
    try:
        await bundles.fetch(state.head)
    except Lost:
        report = report_on(state, {}, attended=attended)
        report.warnings.append("The bus no longer has the diffs, so their sizes are not known.")
        return report
    stats = await blocking(bundles.cache.file_stats, Change(state.base, state.head))
    report = report_on(state, stats, attended=attended)
    for suggestion in report.worth_a_look:
        diff = await blocking(
            bundles.cache.diff, Change(f"{suggestion.commit}^", suggestion.commit)
        )
        suggestion.commit = state.on_branch(suggestion.commit)
        suggestion.diff = clip(_mask(state)(diff.decode(errors="replace")), DIFF_BYTES)
    return report


def report_on(state: State, stats: dict[str, list[FileStat]], *, attended: bool) -> Report:
    """`stats` are the files that each commit changed."""
    mission, counts = state.mission, state.tasks.counts
    report = Report(
        mission.name,
        mission.goal,
        *status_of(state, attended),
        mission.branch,
        state.branch_base,
        state.branch_head,
        round(state.elapsed, 3),
        {label: counts[label] for label in LABELS if counts[label]},
        failures(state),
        [Decision(s, *describe_wait(state, s, wait, afar=True)) for s, wait in state.waits.items()],
        list(_warnings(state)),
        list(_landed(state, stats)),
        mission.judge.gate,
        len(state.merging.durations),
        list(_not_verified(state)),
        _rates(state),
        costs(state),
        suggestions(state, stats),
        state.started,
        state.now,
        rule_counts(state),
        state.run_spec.repository or None,
    )
    # Before any escaping, after which a secret would no longer be recognised.
    return msgspec.convert(each_text(msgspec.to_builtins(report), _mask(state)), Report)


def _mask(state: State) -> Callable[[str], str]:
    return known_secrets(state.mission.key_variables()).mask


def _warnings(state: State) -> Iterator[str]:
    if (stop := state.stopped) and stop.kind != "person":
        yield f"The run has stopped: {stop.reason.rstrip('.')}. {how_to_resume(state, stop)}"
    elif state.ended and state.ended.status != "succeeded":
        yield f"The goal is not reached: {(state.ended.reason or state.ended.status).rstrip('.')}."
    if silence := shadowing.silence(state):
        yield silence
    audit = state.iteration.audit
    if audit and audit.verdict and not isinstance(audit.verdict, Accept):
        yield f"The judge on the goal: {opinion(audit.verdict)}"
    if state.ended and state.ended.output:
        yield f"The run ended with this output: {shorten(state.ended.output, 600)}"
    if flaky := list(state.merging.flaky):
        yield f"Flaky tests, which failed and then passed on one tree: {some(flaky, 20)}"
    for text, output in (*warnings_of(state), *idle_workers(state)):
        yield f"{text} {shorten(output, 600)}".rstrip()
    if clashes := gating.clashes(state):
        yield clashes


def _landed(state: State, stats: dict[str, list[FileStat]]) -> Iterator[Landed]:
    for row in (state.tasks.rows[task] for landing in state.landings for task in landing.tasks):
        files = stats.get(row.commit or "")
        if state.mission.planner.together and files and row.task.paths:
            # One commit holds every task's change.
            files = [file for file in files if within(file.path, row.task.paths)]
        yield Landed(
            row.id,
            row.task.title,
            state.on_branch(row.commit or ""),
            verified_by(row),
            row.judged_by,
            row.attempts,
            None if files is None else sum(file.added for file in files),
            None if files is None else sum(file.removed for file in files),
        )


def _not_verified(state: State) -> Iterator[str]:
    rows = list(state.tasks.rows.values())
    landed = [row for row in rows if row.label == "accepted"]
    lacking = Counter(
        way for row in landed for way in ("check", "review", "person") if way not in row.verified
    )
    for way, what in (
        ("check", "had no check"),
        ("review", "had no review by a model"),
        ("person", "had no approval by a person"),
    ):
        if lacking[way]:
            yield f"{lacking[way]:,} of {count(len(landed), 'change')} {what}."
    doubts = [(row.id, item) for row in rows if row.label in DELIVERED for item in row.unverified]
    for task, item in doubts[:MOST_DOUBTS]:
        yield f"The reviewer of {task} could not verify: {item}"
    if rest := list(dict.fromkeys(task for task, _ in doubts[MOST_DOUBTS:])):
        yield f"The reviewer could not verify all of these either: {some(rest, 20)}."
    gated = {landing.head for landing in state.landings}
    if not state.mission.commit.squash and (inner := sum(r.commit not in gated for r in landed)):
        yield (
            f"{inner:,} of {count(len(landed), 'commit')} landed within a batch. "
            "The gate ran on the batch's last commit, and not on these alone."
        )
    if unchecked := [row.id for row in rows if row.label == "skipped" and not row.verified]:
        yield f"No check or reviewer confirmed that these needed no change: {some(unchecked, 10)}."
    if repaired := [row.id for row in rows if row.label == "skipped" and row.task.check_repair]:
        yield f"These changed nothing, and passed only a repaired check: {some(repaired, 10)}."
    if known := state.merging.known_failures:
        yield f"These tests failed on the base, and were allowed to fail: {some(known, 10)}."
    audit = state.iteration.audit
    if audit and isinstance(audit.verdict, Accept):
        yield from (
            f"The judge of the goal could not verify: {x}" for x in audit.verdict.unverified
        )
    if not (audit and (state.mission.has_goal_test or audit.verdict)):
        yield "Nothing has checked the goal as a whole, as done_when or a review model would."


def _rates(state: State) -> dict[str, Share]:
    counts, rows = state.tasks.counts, state.tasks.rows.values()
    first = sum(row.label == "accepted" and row.attempts == 1 for row in rows)
    agreed = [opinion.agrees for opinion in shadowing.opinions(state)]
    merging = state.merging
    rates = {
        "tasks_accepted": Share(counts["accepted"], len(rows) - counts["split"]),
        "accepted_at_first_attempt": Share(first, counts["accepted"]),
        "verdicts_that_accept": Share(
            state.statistics.verdicts["accept"], state.statistics.verdicts.total()
        ),
        "changes_that_the_gate_refused": Share(merging.culprits, merging.culprits + merging.landed),
    }
    return rates | ({"shadow_judge_agrees": Share(sum(agreed), len(agreed))} if agreed else {})
