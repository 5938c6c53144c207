"""Points editable installs of the checkout at the worktree, where no mount can do so.

This folder is on a command's PYTHONPATH, so the project's Python runs this once it has read its
.pth files. That Python may be old, and knows nothing of nightcrew.
"""

import os
import sys

_CHECKOUT = os.environ.get("NIGHTCREW_CHECKOUT", "")
_WORKTREE = os.environ.get("NIGHTCREW_WORKTREE", "")


def _inside(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def _moved(path: str) -> str:
    real = os.path.realpath(path)
    if not (os.path.isabs(path) and _inside(real, _CHECKOUT)) or _inside(real, _WORKTREE):
        return path
    relative = os.path.relpath(real, _CHECKOUT)
    # An environment kept in the checkout holds dependencies, not the repository's code.
    prefixes = map(os.path.realpath, (sys.prefix, sys.base_prefix))
    if "site-packages" in relative.split("/") or any(
        _inside(real, prefix) and not _inside(_CHECKOUT, prefix) for prefix in prefixes
    ):
        return path
    return os.path.normpath(os.path.join(_WORKTREE, relative))


def _redirect() -> None:
    sys.path[:] = map(_moved, sys.path)
    # The import hooks of setuptools, then of `editables`, which hatch and PDM use.
    finders = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
    tables = [getattr(finder, "MAPPING", {}) for finder in finders]
    tables += [getattr(finder, "_redirections", {}) for finder in sys.meta_path]
    for table in tables:
        table.update({name: _moved(path) for name, path in table.items()})
    for finder in finders:
        for paths in getattr(finder, "NAMESPACES", {}).values():
            paths[:] = map(_moved, paths)


def _give_way() -> None:
    """Run the module that this one hides. Python ignores the error if there is none."""
    here = os.path.dirname(__file__)
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != here]
    del sys.modules[__name__]
    __import__(__name__)


if __name__ == "sitecustomize":
    if _CHECKOUT and _WORKTREE:
        _redirect()
    _give_way()
