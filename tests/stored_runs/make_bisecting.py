"""Stores a run of format 1 that was killed in the middle of a bisection.

It needs the code of commit d914cb7. Copy this file and make.py into a clone of that, run
`scripts/setup`, and then `.venv/bin/python -m tests.stored_runs.make_bisecting`.

The gate fails on all 16 changes and on the first 8, and lands the first 4. Changes 5 to 8 are then
the suspects, and the run is killed while the gate runs on 5 and 6.
"""

import tempfile
from contextlib import closing
from pathlib import Path

from tests.project import Project, wait_until
from tests.stored_runs.make import store

MODULES = [f"m{number:02}" for number in range(1, 17)]
BAD = ["m07", "m13"]

CONFTEST = """\
import os, signal
import m05, m07

if os.environ.get("HOLD") and (m05.WORD, m07.WORD) == ("new", "old"):
    open("held", "w").close()
    signal.pause()
"""


def write_mission(project):
    project.mission(
        planner={"glob": "m*.py"},
        judge={"gate": "python -m pytest -q --junitxml=report.xml"},
        sandbox={"env": ["HOLD"]},
    )


def files():
    made = {"conftest.py": CONFTEST, ".gitignore": "report.xml\n"}
    # A plugin's warnings would put the path of its installation into the log.
    made["pytest.ini"] = "[pytest]\naddopts = --disable-plugin-autoload\n"
    for name in MODULES:
        words = ["old"] if name in BAD else ["old", "new"]
        made[f"{name}.py"] = 'WORD = "old"\n'
        made[f"tests/test_{name}.py"] = (
            f"import {name}\n\n\ndef test_word():\n    assert {name}.WORD in {words}\n"
        )
    return made


def main():
    with tempfile.TemporaryDirectory() as folder, closing(Project(Path(folder))) as project:
        project.commit(files())
        write_mission(project)
        run = project.start("run", "--workers", 1, env={"HOLD": "until-killed"})
        run.wait_for("landed as", 4)
        wait_until(lambda: list(project.home.glob("worktrees/**/held")), "the fourth batch")
        wait_until(
            lambda: project.git("show", f"{project.branch}:m04.py", check=False).count("new")
        )
        run.kill("run", "judge", "planner", "worker")
        wait_until(lambda: not project.processes(), "the bus to end")
        store(project, project.status().out, "format-1-bisecting")


if __name__ == "__main__":
    main()
