import json
import os
import pty
import subprocess
import sys

from nightcrew.host.child import Child

KEY = 'quo"ted\\kéy-123'
START = """
import logging, os, sys, threading, warnings
from common.runtime.telemetry import log_context
from nightcrew.host import logs
logs.start("worker", "nats://crew:bus-password-1@127.0.0.1:1")
log_context.key_variables.add("PLAIN")
log_context.subject.set(log_context.Subject("r", "t1", 2, "j3", 4))
key, library = os.environ["PLAIN"], logging.getLogger("library")
"""


def role(script):
    return {"args": [sys.executable, "-c", START + script], "env": {"PLAIN": KEY}}


def test_whatever_a_process_says_is_one_masked_object_a_line():
    script = """
library.warning("two\\nlines %s bus-password-1 https://me:pw@example.invalid", key)
library.warning("%d", key)
warnings.warn(key)
thread = threading.Thread(target=lambda: int(None)); thread.start(); thread.join()
raise RuntimeError(key)
"""
    err = subprocess.run(**role(script), capture_output=True, text=True).stderr
    first, unformatted, warning, thread, crash = map(json.loads, err.splitlines())

    assert first | {"time": ""} == {
        "time": "",
        "level": "warning",
        "role": "worker",
        "logger": "library",
        "run": "r",
        "task": "t1",
        "attempt": 2,
        "job": "j3",
        "mission_version": 4,
        "message": "two\nlines [secret: PLAIN] [secret: --nats] https://[secret]@example.invalid",
    }
    assert "could not be formatted" in unformatted["message"]
    assert "[secret: PLAIN]" in warning["message"]
    assert "TypeError" in thread["traceback"]
    assert crash["traceback"].endswith("RuntimeError: [secret: PLAIN]")
    assert "y-123" not in err


def test_a_terminal_gets_text():
    ours, theirs = pty.openpty()
    subprocess.run(**role("library.warning('a \\x1b[2J %s', key)"), stderr=theirs, check=True)
    said = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)

    assert " WARNING [r t1 j3] a " in said
    assert "[secret: PLAIN]" in said
    assert "\x1b" not in said


def test_a_pipe_that_nobody_reads_stops_nothing():
    script = "for _ in range(5000): library.warning('line')"
    with subprocess.Popen(**role(script), stderr=subprocess.PIPE) as process:
        assert process.wait(timeout=60) == 0


async def test_a_roles_last_words_are_shown_as_words(tmp_path):
    started = role("library.error('Error: no bus.'); print('plain', file=sys.stderr)")
    child = Child(started["args"], tmp_path / "log", env=started["env"])
    await child.wait()

    assert child.last_words() == "Error: no bus.\nplain"


def test_loggers_keep_the_names_that_were_released_wherever_their_code_has_moved():
    from common.runtime.jobs import job_runner, run_resources
    from common.runtime.workspaces import sandboxes
    from nightcrew.cli.commands import role
    from nightcrew.runs import housekeeping

    modules = (job_runner, run_resources, sandboxes, role, housekeeping)
    assert [module.log.name for module in modules] == [
        *("common.runner", "common.premises", "common.premises"),
        *("nightcrew.commands.role", "nightcrew.housekeeping"),
    ]
