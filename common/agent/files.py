"""The repository's files in a prompt. They are read from a commit, so no link leads to the host."""

import os
import posixpath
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


def show_files(cache: Cache, commit: str, root: Path, paths: Sequence[str], space: int) -> str:
    """Whole files, the smallest first, until `space` bytes are used. `root` is their checkout."""
    files = dict(islice(_files(cache, commit, paths), MOST_FILES))
    regular = (p for p, entry in files.items() if entry and entry.mode not in (LINK, SUBMODULE))
    # Asking git for a size would read the file, however large.
    sizes = {
        path: os.lstat(root / path).st_size for path in regular if os.path.lexists(root / path)
    }
    texts = {}
    for path in sorted(sizes, key=sizes.__getitem__):
        if sizes[path] + len(path) <= space and "\0" not in (text := cache.text(files[path])):
            texts[path], space = text, space - sizes[path] - len(path)

    def why_not(path: str) -> str:
        if (entry := files[path]) and entry.mode == LINK:
            return f"a link to {one_line(cache.text(entry))}"
        return f"{sizes.get(path, 0):,} bytes" if entry else "does not exist"

    shown = (
        section(f"File {one_line(p)}", fenced(texts[p]) or "It is empty.") for p in sorted(texts)
    )
    others = [f"{one_line(path)}: {why_not(path)}" for path in files if path not in texts]
    return joined(*shown, section("Files that are not shown here", bullets(others[:30])))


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
