"""A file that a command cannot see is named, with a line that shows it."""

import asyncio
import re
import tomllib

import pytest

from common.sandbox.hidden import explain, unseen

pytestmark = pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])


@pytest.fixture
def script(user_home):
    (user_home / "my tools").mkdir()
    (user_home / "my tools/mod.sh").write_text("echo ran\n")
    return user_home / "my tools/mod.sh"


def explain_hidden(sandbox, place, command, output=""):
    return explain(sandbox, place, unseen(sandbox, place, command, output))


def run(sandbox, place, command):
    return asyncio.run(sandbox.run(command, place, time_limit=60))


@pytest.mark.parametrize("form", ["sh '{}'", "sh wrapper"])
def test_the_line_that_is_advised_shows_the_file(make, place, script, form):
    (place.worktree / "wrapper").write_text(f"cat '{script}' >/dev/null && sh '{script}'")
    sandbox, command = make(read=("/usr/share",)), form.format(script)

    advice = explain_hidden(sandbox, place, command, run(sandbox, place, command).output)

    assert f"The sandbox hides {script}" in advice
    line = tomllib.loads(re.search("`(.*)`", advice)[1])
    assert line == {"read": ["/usr/share", str(script.parent)]}
    wider = make(read=tuple(line["read"]))
    assert run(wider, place, command).output == "ran\n"
    assert explain_hidden(wider, place, command) == ""


@pytest.mark.parametrize(
    "command", [r"sh ~/my\ tools/mod.sh", 'mod --with="$HOME/my tools/mod.sh"']
)
def test_a_path_through_the_home_must_be_written_in_full(make, place, script, command):
    advice = explain_hidden(make(read=(str(script),)), place, command)
    assert advice.startswith(f"Name {script} by the full path")


def test_a_file_behind_a_committed_link_is_named_by_its_real_path(make, place, script):
    for root in (place.checkout, place.worktree):
        (root / "tools").symlink_to(script.parent)
    assert f"The sandbox hides {script}" in explain_hidden(make(), place, "sh tools/mod.sh")


def test_a_script_that_was_never_committed_is_named(make, place):
    (place.checkout / "mod.js").touch()
    assert '`carry = ["mod.js"]`' in explain_hidden(make(), place, "node ./mod.js a.js")


def test_nothing_is_advised_for_credentials_or_for_what_was_only_mentioned(make, place, script):
    key = script.parent.with_name(".ssh") / "id"
    key.parent.mkdir()
    key.touch()
    output = f"cannot open {key}\nusing '{script}'\n/no/such: not found\n\0/a: not found"
    assert explain_hidden(make(), place, "/usr/bin/env true /tmp ~/", output) == ""
