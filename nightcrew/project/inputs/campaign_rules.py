"""What `repo.each`, `repo.each_from` and `repo.override` must satisfy."""

import re
from collections.abc import Iterable

from common.domain.mission.mission import MOST_REPOSITORIES, Mission
from common.git.remote import without_login
from nightcrew.project.inputs.flaw import Flaw, nearest, quoted
from nightcrew.project.inputs.placeholders import has_placeholder

LONGEST_ENTRY = 500

# As git tells them apart: a scheme, or a colon before any slash.
_URL = re.compile(r"[^/]+:")


def is_url(entry: str) -> bool:
    return bool(_URL.match(entry))


def label_of(entry: str) -> str:
    """How a repository is called in tables and commands."""
    return without_login(entry, entry) if is_url(entry) else entry


def identity_of(entry: str) -> str:
    """The same for the usual spellings of one entry."""
    return label_of(entry).rstrip("/").removeprefix("./")


def fault_in(entry: str) -> str | None:
    if len(entry) > LONGEST_ENTRY:
        return f"is over {LONGEST_ENTRY} characters long"
    if not entry.isprintable():
        return "holds a control or invisible character"
    return None if entry == entry.strip() else "begins or ends with a space"


def check(mission: Mission) -> None:
    repo = mission.repo
    if not mission.is_campaign:
        if repo.override:
            raise Flaw(("repo", "override"), "repo.override is only for repo.each or each_from.")
        return
    given = [key for key in ("path", "url", "each", "each_from") if getattr(repo, key) is not None]
    if len(given) > 1:
        raise Flaw(
            ("repo", given[1]), f"repo.{given[0]} and repo.{given[1]} are both set. Keep one."
        )
    if mission.schedule and mission.schedule.branch:
        fault = "schedule.branch watches one repository, and this mission has many."
        raise Flaw(("schedule", "branch"), f"{fault} Use cron, once or a webhook.")
    if mission.pull_request and mission.pull_request.project and len(repo.each or ()) != 1:
        raise Flaw(
            ("pull_request", "project"),
            "pull_request.project names one project, and this mission has many. Remove it, so "
            "that each is read from its remote's URL, or set project in repo.override.",
        )
    for name, override in repo.override.items():
        if has_placeholder(override.gate or "", "paths"):
            fault = "This gate has {paths}, but a gate runs on the whole tree. Remove it."
            raise Flaw(("repo", "override", name, "gate"), fault)
    if repo.each is not None:
        _check_list(repo.each)
        for name, fault in unmatched(repo.override, repo.each):
            raise Flaw(("repo", "override", name), fault)


def unmatched(overrides: Iterable[str], entries: Iterable[str]) -> Iterable[tuple[str, str]]:
    listed = set(map(identity_of, entries))
    for name in (name for name in overrides if identity_of(name) not in listed):
        like = nearest(identity_of(name), listed)
        hint = f"Did you mean {quoted(like)}?" if like else "Spell it as the list does."
        yield name, f"repo.override names {quoted(label_of(name))}, which is not listed. {hint}"


def _check_list(entries: tuple[str, ...]) -> None:
    where = ("repo", "each")
    if not entries:
        raise Flaw(where, 'repo.each is empty. List paths or URLs, like each = ["../billing"].')
    if len(entries) > MOST_REPOSITORIES:
        fault = f"repo.each has more than {MOST_REPOSITORIES:,} repositories."
        raise Flaw(where, f"{fault} Divide them among several missions.")
    seen = set[str]()
    for position, entry in enumerate(entries):
        fault = fault_in(entry) or "is listed twice" * (identity_of(entry) in seen)
        if fault:
            raise Flaw((*where, position), f"{quoted(label_of(entry))} {fault}. Correct repo.each.")
        seen.add(identity_of(entry))
