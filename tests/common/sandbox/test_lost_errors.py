"""An exit code of 0 can hide that a part of the command never ran."""

import subprocess

import pytest

from common.sandbox.lost_errors import lost_error

LOST = {
    "! absent -q old": "absent",
    "A=1 absent -q 2>&1 | tail -5": "absent",
    "for f in a; do ./absent.sh $f; done; true": "absent.sh",
    "! echo a | xargs -n1 absent": "absent",
    "! grep -rq old scr": "scr",
    "! grep -qE 'old(' a": "Unmatched",
    "true && ! git grep -qE 'old('": "Unmatched",
    "! git grep -q old scr": "scr",
}
SOUND = [
    "absent a || true",
    "if absent; then false; fi",
    "/bin/sh -c 'true absent'; /bin/sh -c 'a=absent; $a'; true",
    "! grep -q old removed.js src/removed.js",
    "! grep -q old *.js",
    "! grep -q old . a",
    "echo 'fatal: as a test expects' | grep fatal",
]


@pytest.mark.parametrize("command", [*LOST, *SOUND])
def test_only_an_error_that_the_command_does_not_provide_for_counts(tmp_path, command):
    done = subprocess.run(
        f"git init -q; echo new > a; {command}",
        shell=True,
        cwd=tmp_path,
        env={"PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
        check=True,
    )
    said = lost_error(command, done.stdout + done.stderr, {"removed.js", "src"}.__contains__)
    assert LOST[command] in said if command in LOST else said is None
