"""The Python API, from a program of its own."""

import subprocess
import sys

PROGRAM = """
import common
from nightcrew.api import start

with start() as run:
    print(common.WHOSE, run.wait().status)
"""


def test_a_program_with_its_own_module_common_can_start_a_run(project):
    project.numbered(1)
    project.mission(worker={"command": "sed -i s/old/new/ {paths}"})
    project.commit({"common.py": "WHOSE = 'mine'\n", "program.py": PROGRAM})

    done = subprocess.run(
        [sys.executable, "program.py"],
        cwd=project.root,
        env=project.env,
        capture_output=True,
        text=True,
    )

    assert done.stdout == "mine succeeded\n", done.stderr
