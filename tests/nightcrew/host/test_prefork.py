"""Forking needs a process with no threads, so each test has an interpreter of its own."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="roles are forked only on Linux")

PRELUDE = """
import json, os, sys
from pathlib import Path
from nightcrew.host.local_roles import prefork

def role(arguments):
    title = Path("/proc/self/cmdline").read_text().rstrip("\\0").split("\\0")
    inherited = any(p.resolve().name == "lock" for p in Path("/proc/self/fd").iterdir())
    leads = os.getsid(0) == os.getpid()
    print(json.dumps([arguments, title, inherited, leads, os.environ["CUE"], os.getcwd()]))
    return 7

lock = open("lock", "w")
prefork.prepare(["judge"], role)
forked = prefork.take("judge")
assert prefork.take("judge") is None
"""


def play(folder, scene):
    command = [sys.executable, "-c", PRELUDE + scene]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=True, timeout=60
    )


def test_a_forked_role_is_as_apart_from_run_as_a_started_one(tmp_path):
    log = tmp_path / "logs/judge.log"
    log.parent.mkdir()
    done = play(
        tmp_path,
        """
forked.begin(["--slots", "2"], Path("logs/judge.log").resolve(), {"CUE": "go"})
os.waitid(os.P_PID, forked.pid, os.WEXITED | os.WNOWAIT)
print(forked.poll())
""",
    )
    assert (done.stdout, done.stderr) == ("7\n", "")
    assert json.loads(log.read_text()) == [
        ["judge", "--slots", "2"],
        ["nightcrew", "judge"],
        False,
        True,
        "go",
        str(log.parent.resolve()),
    ]


def test_a_forked_role_that_is_never_started_ends_without_a_word(tmp_path):
    done = play(
        tmp_path,
        """
os.close(forked._go_pipe)
os.waitid(os.P_PID, forked.pid, os.WEXITED | os.WNOWAIT)
print(forked.poll())
""",
    )
    assert (done.stdout, done.stderr) == ("1\n", "")
