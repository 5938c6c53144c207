"""Tells whether a mission has been edited, in its own file or in one that it names."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from common.base.errors import NightcrewError
from common.git.repository import Repository
from nightcrew.project.inputs import mission_file


def fingerprint(file: Path) -> str:
    """The mission file's comments and layout do not count."""
    mission = mission_file.load(file, fleet=True)
    digest = hashlib.sha256(msgspec.json.encode(mission))
    for name in filter(None, (mission.planner.file, *mission.guides, *mission.examples)):
        path = file.parent / os.path.expanduser(name)
        if not (path.exists() or mission.repo.url or mission.is_campaign):
            inside = file.parent / os.path.expanduser(mission.repo.path or ".")
            path = Repository(inside.resolve()).root / name
        # Whoever needs a file that is missing says so.
        if path.is_file():
            with suppress(OSError), path.open("rb") as contents:
                digest.update(hashlib.file_digest(contents, "sha256").digest())
    return digest.hexdigest()


def edit_since(file: Path, known: str) -> str | None:
    """Why the mission is no longer the one with the `known` fingerprint, if it is not."""
    if not file.is_file():
        return f"The mission file {file} is gone."
    with suppress(NightcrewError, OSError):
        if fingerprint(file) == known:
            return None
    return f"{file}, or a file that it names, has been edited since the run was last started."
