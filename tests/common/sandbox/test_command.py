"""`{paths}` against a real shell."""

import os
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from common.sandbox import fill

PIECES = [*" \t\n'\"\\$`#*?~;&|<>(){}!=-aé7", "$(echo x)", "`echo x`", "{paths}", "\udcff", "EOF"]
PATHS = st.lists(
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join), min_size=1, max_size=3
)
SHOW = 'show() { printf "%s\\0" "$@"; }; '


def shell(command):
    result = subprocess.run(["sh", "-c", command], capture_output=True, check=True)
    assert result.stderr == b""
    return os.fsdecode(result.stdout)


@pytest.mark.parametrize(
    "template",
    [
        "show {paths}",
        'show "{paths}"',
        "show '{paths}'",
        "show {paths}</dev/null",
        ": {paths} '{paths}'; show \"{paths}\"",
        'for p in {paths}; do show "$p"; done',
        ": \"it's\" \\' a#b $(:)#; (show {paths}) # {paths}",
        "# it's {paths}\nshow {paths}",
        'exec 3>&1; : "$(show "{paths}" >&3)"',
        "exec 3>&1; : `show {paths} >&3`",
        ": ${unset:-a}; case a in a) show '{paths}';; esac",
        "sh -c 'printf \"%s\\0\" {paths}'",
        'sh -c \'printf "%s\\0" "{paths}"\'',
        "sh -c \"printf '%s\\0' {paths}\"",
        "sh <<'EOF'\nprintf '%s\\0' {paths}\nEOF",
    ],
)
@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(paths=PATHS)
@example(paths=["7"])
@example(paths=["a", "-b"])
@example(paths=["a\nEOF\necho x", "'; echo x; '", '"; echo x; "'])
def test_each_path_arrives_as_one_word(template, paths):
    expected = "".join(f"./{path}\0" if path[0] == "-" else f"{path}\0" for path in paths)
    assert shell(fill(SHOW + template, paths)) == expected


def test_a_quoted_word_may_have_more_in_it():
    assert shell(fill(SHOW + 'show "old/{paths}.bak"', ["a b"])) == "old/a b.bak\0"


def test_plain_commands_stay_readable():
    assert fill("lint {paths}", ["a.py", "b c.py"]) == "lint a.py 'b c.py'"
    assert fill("lint {paths}", []) == "lint "


def test_other_braces_are_left_alone():
    command = "awk '{print}' {path} ${paths} {} {a,b}"
    assert fill(command, ["a"]) == command
