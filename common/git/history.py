"""Chooses the commits and tags of the user's repository that travel with a base."""

import re
from typing import NamedTuple

from common.domain.mission.run_spec import Tag
from common.git.repository import Repository, TagTarget

# Enough for `git log` to be of use to an agent, without sending a whole history to every host.
USUAL_COMMITS = 100
# As far back as history goes to reach a tag.
MOST_COMMITS = 20_000
_MOST_TAGS = 100
# A monorepo tags each package, as in `parser-v1.2`. The last of each series counts, if it is near.
_SERIES, _MOST_SERIES_COMMITS = re.compile(r"(.*?)\d+\.\d"), 2000
# With no tag to count from, these number a version by the length of the whole history.
_COUNTS_COMMITS = re.compile(rb"hatch-vcs|(setuptools|flit)[-_]scm|versioneer|dynamic-versioning")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
# How people, setuptools-scm, hatch-vcs and their like ask for the last release.
_DESCRIBERS = (
    (),
    ("--tags",),
    ("--tags", "--match=*[0-9]*"),
    ("--tags", "--match=v[0-9]*"),
    ("--tags", "--match=[0-9]*"),
)


class History(NamedTuple):
    # Those that travel with their files.
    commits: list[str]
    # Those that travel without. A partial clone would have to download the files.
    bare: list[str]
    # Those whose parents are left out.
    shallow: tuple[str, ...]
    tags: tuple[Tag, ...] = ()
    # Tags that git would describe the base by, but that are too far back.
    out_of_reach: tuple[str, ...] = ()


def history_of(repository: Repository, base: str) -> History:
    """The newest commits, and all that `git describe` counts on its way to a tag."""
    partial, tagged = repository.is_partial(), repository.tags(base)
    usual = 1 if partial else USUAL_COMMITS
    whole = not any(map(_SERIES.match, tagged)) and _versioned_by_git(repository, base)
    deep = whole or bool(tagged)
    # With children before their parents, any beginning of the list holds every way into itself.
    parents = repository.ancestry(base, MOST_COMMITS if deep else usual, ordered=deep)
    place = {commit: number for number, commit in enumerate(parents)}
    described = {repository.describe(base, how) for how in _DESCRIBERS if tagged} & tagged.keys()
    described |= _last_of_each_series(tagged, place)
    depth, too_far = len(parents) * whole, []
    for name in sorted(described):
        counted = repository.since(tagged[name].commit, base, MOST_COMMITS)
        if all(commit in place for commit in counted):
            depth = max(depth, *(place[commit] + 1 for commit in counted))
        else:
            too_far.append(name)

    newest = list(parents)
    # Git ignores every parent of a commit that lacks one, so the counted commits keep them all.
    beyond = (parent for commit in newest[:depth] for parent in parents[commit])
    chosen = dict.fromkeys([*newest[: max(depth, usual)], *beyond])
    already_cut = repository.shallow()
    shallow = tuple(
        commit
        for commit in chosen
        if commit in already_cut
        or commit not in parents
        or not all(parent in chosen for parent in parents[commit])
    )
    near = [n for n, tag in tagged.items() if tag.commit in chosen and not _NOT_UTF8.search(n)]
    near.sort(key=lambda name: (name not in described, place.get(tagged[name].commit, len(place))))
    tags = repository.annotated({name: tagged[name] for name in sorted(near[:_MOST_TAGS])})
    commits = list(chosen)
    full = 1 if partial else len(commits)
    return History(commits[:full], commits[full:], shallow, tags, tuple(too_far))


def _last_of_each_series(tagged: dict[str, TagTarget], place: dict[str, int]) -> set[str]:
    last: dict[str, str] = {}
    distances = sorted((place.get(tag.commit, MOST_COMMITS), name) for name, tag in tagged.items())
    for distance, name in distances:
        near = distance < _MOST_SERIES_COMMITS and len(last) < _MOST_TAGS // 2
        if near and (series := _SERIES.match(name)):
            last.setdefault(series[1], name)
    return set(last.values())


def _versioned_by_git(repository: Repository, base: str) -> bool:
    manifests = (repository.read(base, name) for name in ("pyproject.toml", "setup.py"))
    return any(_COUNTS_COMMITS.search(text) for text in manifests if text)
