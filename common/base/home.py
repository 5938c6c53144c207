"""Where nightcrew keeps its state on this machine."""

import os
from pathlib import Path

import platformdirs

from common.base.errors import NightcrewError


def home() -> Path:
    """The state folder, created on first use and private to the user."""
    chosen = os.environ.get("NIGHTCREW_HOME") or platformdirs.user_state_dir("nightcrew")
    path = Path(chosen).expanduser().resolve()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise NightcrewError(
            f"Cannot create the state folder {path}: {error.strerror}. "
            "Set NIGHTCREW_HOME to a folder that you can write to."
        ) from error
    return path
