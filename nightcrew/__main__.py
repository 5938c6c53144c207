"""The entry point of the `nightcrew` command and of the processes that it starts."""

import gc
import os
import sys


def main() -> None:
    _guard_import_path()
    # With the default of 700, a third of the time that an SDK takes to load goes on collecting.
    gc.set_threshold(50_000)

    try:
        from nightcrew.cli import cli
    except KeyboardInterrupt:
        sys.exit(130)
    try:
        cli(prog_name="nightcrew")
    finally:
        gc.freeze()  # Spares the interpreter a last search for garbage.


def _guard_import_path() -> None:
    """`common` and `worker` are ordinary names in other repositories too.

    So the current folder and the projects on PYTHONPATH are no place to import from, and
    nightcrew's own folder goes before any project that is installed beside it.
    """
    own = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    named = ("", *os.environ.get("PYTHONPATH", "").split(os.pathsep))
    foreign = {os.path.abspath(path) for path in named if not path.endswith("-packages")}
    kept = [path for path in sys.path if os.path.abspath(path) not in foreign]
    standard = [
        path for path in kept if path.startswith(sys.base_prefix) and "-packages" not in path
    ]
    sys.path[:] = dict.fromkeys([*standard, own, *kept])


if __name__ == "__main__":
    main()
