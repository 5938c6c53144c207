"""Starts a module of this package as a program, in an interpreter that loads little else."""

import sys
from pathlib import Path

# Isolated, so that neither the worktree nor a PYTHON variable can put code into it. The module is
# imported, because a script would be compiled anew each time. An empty package stands in for this
# one, whose `__init__.py` imports most of nightcrew.
_START = (
    "import os, sys; name = 'common.sandbox'; "
    "sys.modules['common'] = sys.modules[name] = package = type(sys)(name); "
    "package.__path__ = [sys.argv[1]]; "
    "os._exit(__import__(f'{name}.{sys.argv[2]}', fromlist=['main']).main(sys.argv[3:]))"
)


def own_program(module: str) -> list[str]:
    """The start of a command line. What follows it goes to the module's `main`."""
    return [sys.executable, "-I", "-S", "-c", _START, str(Path(__file__).parent), module]
