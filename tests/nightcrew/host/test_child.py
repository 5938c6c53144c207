import subprocess
import sys
from pathlib import Path

import pytest

from tests.project import wait_until

PARENT = """
import pathlib, sys
from nightcrew.host.child import Child
child = Child(["sleep", "1000"], pathlib.Path(sys.argv[1]), linux=sys.argv[2] == "True")
print(child.pid, flush=True)
sys.stdin.read()
"""


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("linux", [True, False])
def test_a_child_does_not_outlive_kill_9_of_its_parent(tmp_path, linux):
    argv = [sys.executable, "-c", PARENT, tmp_path / "log", str(linux)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        assert running(pid)
        parent.kill()

    wait_until(lambda: not running(pid), "the child to end", timeout=20)
