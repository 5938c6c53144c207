"""What `repo.setup` made in a worktree. It stays through resets, and is part of no change."""

import os
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from common.git import untrusted
from common.git.host import Host
from common.git.unlisted import unlisted

# A folder with more is an environment or a build, and all that is added to it belongs to it.
_MOST_ENTRIES = 200


class Output(NamedTuple):
    # Each with all that is below it.
    paths: tuple[str, ...] = ()
    # Set-up's files in these are among the paths. What a command adds beside them is its own.
    folders: tuple[str, ...] = ()

    def remake_folders(self, root: Path) -> None:
        """`git clean` removes those that are empty."""
        for name in self.folders:
            path = os.fsencode(name)
            inside = b"/" not in path or untrusted.is_folder(root, os.path.dirname(path))
            if inside and not untrusted.status(root, path):
                (root / name).mkdir()


def output_of(root: Path, host: Host) -> Output:
    listing = ("ls-files", "-z", "--others", "--directory")
    visible = set(host.listing(*listing, "--exclude-standard"))
    paths, folders = unlisted(root, host), list[str]()
    for found in host.listing(*listing):
        top = root / os.fsdecode(found)
        open_folder = found in visible and found.endswith(b"/")
        inner = [top, *islice(top.rglob("*"), _MOST_ENTRIES)] if open_folder else []
        if not inner or len(inner) > _MOST_ENTRIES or any(p.name == ".git" for p in inner):
            paths.append(str(top.relative_to(root)))
            continue
        for path in sorted(inner):
            real_folder = path.is_dir() and not path.is_symlink()
            (folders if real_folder else paths).append(str(path.relative_to(root)))
    return Output(_lasting(paths), _lasting(folders))


def _lasting(names: list[str]) -> tuple[str, ...]:
    """Python trusts compiled files by size and second, which a reset can make a lie."""
    return tuple(name for name in names if "__pycache__" not in name and "\n" not in name)
