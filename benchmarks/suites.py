"""Made-up migrations with slow gates. A fixed seed places the bad changes."""

from random import Random

from benchmarks import stage
from benchmarks.migration import Migration
from tests.project import Project

_CONFTEST = """\
import time

import pytest


@pytest.fixture(autouse=True)
def half_computing_and_half_waiting():
    until = time.process_time() + {half}
    while time.process_time() < until:
        pass
    time.sleep({half})
"""
# `value` fails once all of its causes have changed. Pytest prints only that function's source.
_MODULE = """\
from importlib import import_module

WORD = "old"
CAUSES = {causes}


def value():
    if {{import_module("src." + name).WORD[0] for name in CAUSES}} == {{"n"}}:
        raise ValueError("unknown word")
    return {number}
"""
_TEST = (
    "from src import m{number}\n\n\ndef test_value():\n    assert m{number}.value() == {number}\n"
)


def silent(
    project: Project, changes: int, bad: int, seconds: float, parallel: int | None = None
) -> Migration:
    """The gate sleeps, and prints nothing."""
    names = [f"src/f{number}.todo" for number in range(changes)]
    chosen = Random(0).sample(names, bad)
    project.commit(dict.fromkeys(names, "old\n") | dict.fromkeys(chosen, "old and bad\n"))
    gate = f"sleep {seconds}; ! grep -rq 'new and bad' src"
    stage.mission(project, judge={"gate": gate, "parallel": parallel})
    return Migration(gate, changes, [{name} for name in chosen])


def telling(project: Project, changes: int, bad: int, seconds: float) -> Migration:
    """A pytest suite in which a bad change breaks its own module's test."""
    chosen = Random(0).sample(range(changes), bad)
    return _pytest_suite(project, changes, seconds, {number: [number] for number in chosen})


def misleading(project: Project, changes: int, bad: int, seconds: float) -> Migration:
    """Each bad change, and one pair together, breaks the test of an innocent module.

    That module is changed too, and is the only one that the failure names.
    """
    draw = iter(Random(0).sample(range(changes), changes))
    broken_by = {next(draw): [next(draw) for _ in range(size)] for size in [1] * bad + [2]}
    return _pytest_suite(project, changes, seconds, broken_by)


def _pytest_suite(
    project: Project, changes: int, seconds: float, broken_by: dict[int, list[int]]
) -> Migration:
    files = {"tests/conftest.py": _CONFTEST.format(half=seconds / changes / 2)}
    # The plugins that nightcrew's own tests use are no part of this suite.
    files["pytest.ini"] = "[pytest]\naddopts = --disable-plugin-autoload\n"
    for number in range(changes):
        causes = [f"m{cause}" for cause in broken_by.get(number, ())]
        files[f"src/m{number}.py"] = _MODULE.format(number=number, causes=causes)
        files[f"tests/test_m{number}.py"] = _TEST.format(number=number)
    project.commit(files | {".gitignore": "__pycache__/\n"})
    gate = "python -m pytest -q"
    stage.mission(project, planner={"glob": "src/*.py", "check": stage.CHECK}, judge={"gate": gate})
    culprits = [{f"src/m{cause}.py" for cause in causes} for causes in broken_by.values()]
    return Migration(gate, changes, culprits)
