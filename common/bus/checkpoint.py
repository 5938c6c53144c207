"""A fold in progress, kept on this host so that the next reader need not start from the top.

It is a private cache and never travels: the log stays the truth. One that was made by other code,
or cannot be read, is ignored.
"""

import gc
import hashlib
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path

from common.base import files
from common.base.errors import NightcrewError
from common.base.home import home
from common.domain.fold.replay import Replay


def save(run: str, replay: Replay) -> None:
    with suppress(OSError, NightcrewError, RecursionError):
        path = _path(run)
        path.parent.mkdir(parents=True, exist_ok=True)
        fold = {name: value for name, value in vars(replay).items() if name != "listener"}
        files.replace_with(path, _code() + pickle.dumps(fold, pickle.HIGHEST_PROTOCOL))


def load(run: str) -> Replay | None:
    try:
        data = _path(run).read_bytes()
    except (OSError, NightcrewError):
        return None
    if not data.startswith(_code()):
        return None
    replay = Replay()
    # The collector would walk the growing state again and again, and double the time.
    gc.disable()
    try:
        vars(replay).update(pickle.loads(memoryview(data)[len(_code()) :]))
    except Exception:  # A damaged pickle can raise anything.
        return None
    finally:
        gc.enable()
    return replay


def _path(run: str) -> Path:
    return home() / "caches" / run / "checkpoint"


@cache
def _code() -> bytes:
    """Stands for the source of the fold and of all that a state holds."""
    common = Path(__file__).parent.parent
    sources = [*common.glob("base/*.py"), *common.glob("domain/**/*.py")]
    return hashlib.sha1(b"".join(path.read_bytes() for path in sorted(sources))).digest()
