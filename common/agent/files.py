"""The repository's files in a prompt. They are read from a commit, so no link leads to the host."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from common.agent.prompt import bullets, fenced, joined, section
from common.base.text import clip, count, one_line
from common.domain.mission.scope import folders_above
from common.git.cache import Cache
from common.git.links import Links
from common.git.objects import FOLDER, LINK, SUBMODULE, TreeEntry
from common.git.trees import edits

INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md")
# How many files are looked at, of a task that has more. And how many are named in a listing.
MOST_FILES, MOST_NAMED = 200, 300
LARGEST_READ, LINES_AROUND = 4_000_000, 12


def folder_instructions(cache: Cache, commit: str, paths: Sequence[str], space: int) -> str:
    """Those of each folder on the way to the paths, outermost first, but for the root's."""
    links = Links(cache.objects, lambda path: cache.entry(commit, os.fsdecode(path)))
    files = (path for path, _ in islice(_files(cache, commit, paths), MOST_FILES))
    found: dict[str, str] = {}
    for folder in sorted({folder for path in files for folder in folders_above(path)}):
        for name in (f"{folder}/{name}" for name in INSTRUCTIONS):
            real = links.target(name)
            if text := cache.text(cache.entry(commit, real) if real else None).strip():
                found[name] = text
                break
    return joined(
        *(
            section(f"Instructions in {one_line(name)}", fenced(clip(text, space // len(found))))
            for name, text in found.items()
        )
    )


def show_files(
    cache: Cache, commit: str, root: Path, paths: Sequence[str], space: int, errors: str = ""
) -> str:
    """Whole files, the smallest first, until `space` bytes are used. `root` is their checkout.

    Of the others it shows the lines that `errors` point to.
    """
    files = dict(islice(_files(cache, commit, paths), MOST_FILES))
    regular = (p for p, entry in files.items() if entry and entry.mode not in (LINK, SUBMODULE))
    # Asking git for a size would read the file, however large.
    sizes = {p: os.lstat(root / p).st_size for p in regular if os.path.lexists(root / p)}
    shown, whole = {}, set()
    for path in sorted(sizes, key=sizes.__getitem__):
        fits = sizes[path] + len(path) <= space
        lines = () if fits or sizes[path] > LARGEST_READ else _lines_named(path, errors)
        if not (fits or lines) or "\0" in (text := cache.text(files[path])):
            continue
        if fits:
            whole.add(path)
            shown[path] = section(f"File {one_line(path)}", fenced(text) or "It is empty.")
        else:
            shown[path] = _excerpts(path, text, lines, space)
        space -= len(shown[path])

    def why_not(path: str) -> str:
        if (entry := files[path]) and entry.mode == LINK:
            return f"a link to {one_line(cache.text(entry))}"
        return f"{sizes.get(path, 0):,} bytes" if entry else "does not exist"

    others = [f"{one_line(path)}: {why_not(path)}" for path in files if path not in whole]
    rest = section("Files that are not shown whole", bullets(others[:30]))
    return joined(*(shown[path] for path in sorted(shown)), rest)


def _lines_named(path: str, errors: str) -> list[int]:
    """As in `a.py:12`, `a.ts(12,3)` and `"a.py", line 12`."""
    place = re.compile(rf'(?<![\w.-]){re.escape(path)}(?::|\(|", line )(\d{{1,9}})')
    return sorted({int(number) for number in place.findall(errors)})


def _excerpts(path: str, text: str, named: Sequence[int], space: int) -> str:
    lines, spans = text.split("\n"), list[tuple[int, int]]()
    for number in (number for number in named if number <= len(lines)):
        first, last = max(1, number - LINES_AROUND), min(len(lines), number + LINES_AROUND)
        if spans and first <= spans[-1][1] + 1:
            first = spans.pop()[0]
        spans.append((first, last))
    parts = []
    for first, last in spans:
        heading = f"Lines {first} to {last} of {one_line(path)}"
        part = section(heading, fenced("\n".join(lines[first - 1 : last])))
        if len(part) <= space:
            parts.append(part)
            space -= len(part)
    return joined(*parts)


def list_files(tracked: Sequence[str], space: int) -> str:
    """Every name if they are few, and otherwise the folders with the most files."""
    names = "\n".join(map(one_line, tracked[: MOST_NAMED + 1]))
    if len(tracked) <= MOST_NAMED and len(names) <= space:
        return section("The repository's files", fenced(names))
    folders = Counter("/".join(posixpath.dirname(path).split("/")[:3]) or "." for path in tracked)
    lines = (
        f"{one_line(name)}/: {count(n, 'file')}" for name, n in sorted(folders.most_common(60))
    )
    return section("The repository's largest folders", fenced(clip("\n".join(lines), space)))


def _files(
    cache: Cache, commit: str, paths: Iterable[str]
) -> Iterator[tuple[str, TreeEntry | None]]:
    """Each path, or the files in it if it is a folder."""
    for path in paths:
        entry = cache.entry(commit, path)
        if entry and entry.mode == FOLDER:
            inside = edits(cache.objects, None, entry.sha, os.fsencode(f"{path}/"))
            yield from ((os.fsdecode(edit.path), edit.new) for edit in inside)
        else:
            yield path, entry
