"""The shapes in which checkers report, and the ways in which a change can silence them."""

import json

import pytest

from common.findings import sarif, text
from common.findings.silencing import silencing

CLIPPY = """\
warning: unneeded `return` statement
 --> src/a.rs:3:5
  |
  = help: for further information visit https://example.invalid/index.html#needless_return
note: the lint level is defined here
 --> src/lib.rs:1:9

warning: unused variable: `b`
 --> src/a.rs:4:9
  = note: `#[warn(unused_variables)]` on by default

warning: unused variable: `c`
 --> src/a.rs:5:9
"""
ESLINT = """
/repo/src/a.js
  1:1   warning  Unexpected var, use let or const instead  no-var
  2:15  error    Unexpected any                            @typescript-eslint/no-explicit-any

2 problems (1 error, 1 warning)
"""


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("my dir/a.py:3: It is wrong\r\n", ["my dir/a.py:3: other It is wrong"]),
        ("a.py:1:8: F401 [*] `os` is unused\nFound 1 error.", ["a.py:1: F401 `os` is unused"]),
        (
            "F401 [*] `os` is unused\n --> a.py:1:8\n  |\n1 | import os",
            ["a.py:1: F401 `os` is unused"],
        ),
        (
            "a.py:2: error: Bad list[int]  [arg-type]\na.py:2: note: See",
            ["a.py:2: arg-type Bad list[int]"],
        ),
        ("app/(x)/b.ts(1,5): error TS2322: No.\n  More.", ["app/(x)/b.ts:1: TS2322 No."]),
        ("b.ts:1:5 - error TS2322: No.", ["b.ts:1: TS2322 No."]),
        (
            ESLINT,
            [
                "/repo/src/a.js:1: no-var Unexpected var, use let or const instead",
                "/repo/src/a.js:2: @typescript-eslint/no-explicit-any Unexpected any",
            ],
        ),
        (
            CLIPPY,
            [
                "src/a.rs:3: clippy::needless_return unneeded `return` statement",
                "src/a.rs:4: unused_variables unused variable: `b`",
                "src/a.rs:5: unused_variables unused variable: `c`",
            ],
        ),
        ("a.py:\n  1:8 F401 [*] `os` is unused\n", ["a.py:1: F401 `os` is unused"]),
        ("All checks passed!", []),
    ],
)
def test_text(output, expected):
    assert list(map(str, text.read(output))) == expected


def test_sarif_gives_what_is_open_and_is_refused_if_the_tool_did_not_finish():
    place = {"artifactLocation": {"uri": "file:///r/a%20b.py"}, "region": {"startLine": 4}}
    result = {"ruleId": "R", "message": {"text": "No."}, "locations": [{"physicalLocation": place}]}
    results = [result, result | {"kind": "pass"}, result | {"suppressions": [{"kind": "inSource"}]}]

    def read(**run):
        return list(map(str, sarif.read(json.dumps({"runs": [run]}))))

    assert read(results=results) == ["/r/a b.py:4: R No."]
    for broken in ({}, {"results": [], "invocations": [{"executionSuccessful": False}]}):
        with pytest.raises(sarif.BadSarif, match="did not finish"):
            read(**broken)


@pytest.mark.parametrize(
    ("path", "old", "new", "silences"),
    [
        ("a.py", "import os", "import os  # noqa", True),
        ("a.py", "import os  # noqa: E501", "import os  # noqa: E501, F401", True),
        ("a.py", "import os  # noqa: E501", "import os  # NOQA", True),
        ("a.py", "x = 1", "# mypy: ignore-errors\nx = 1", True),
        ("a.py", "x = f()", "x = f()  # type: ignore[misc]", True),
        ("a.ts", "f()", "// @ts-expect-error\nf()", True),
        ("a.js", "f()", "/* eslint no-var: off */\nf()", True),
        ("a.rs", "fn f() {}", "#![allow(clippy::all)]\nfn f() {}", True),
        ("web/tsconfig.app.json", "{}", '{"strict": false}', True),
        ("pyproject.toml", "[project]\n", '[project]\n[tool.ruff]\nexclude = ["a.py"]\n', True),
        (
            "pyproject.toml",
            "[project]\n[tool.ruff]\n",
            '[project]\nname = "a"\n[tool.ruff]\n',
            False,
        ),
        ("a.py", "import os\nf(a)  # noqa: B1", "f(b)  # noqa: B1", False),
        ("a.py", "f()  # noqa", "f()  # noqa: B1", False),
        ("a.py", "import a  # noqa: F401", "# ruff: noqa: F401\nimport a", True),
        ("a.py", "import a  # noqa: E501", "import a  # noqa E501", True),
        ("a.py", "import a  # type: ignore", "import a  # type: ignore  # noqa", True),
        ("a.py", "f()  # type: ignore", "# type: ignore\nf()", True),
        ("a.py", "f()  # noqa\ng()", "f(1)  # noqa: B1\ng(1)  # noqa: B1", True),
        ("a.py", "import a\nx = 1  # noqa", "import a  # noqa\nx = 1", True),
        ("a.py", "import b, a", "# isort: skip_file\nimport b, a", True),
        ("a.py", "f()", "# pyright: basic\nf()", True),
        ("a.py", "import a", "import a\n# \ufffd", True),
        ("a.sh", "echo $a", "# shellcheck disable=SC2086\necho $a", True),
        ("a.ts", "// @ts-ignore\nf()\ng()", "f()\n// @ts-ignore\ng()", True),
        ("a.js", "/* eslint-disable */\n/* eslint-enable */", "/* eslint-disable */", True),
        ("a.rs", "#[allow(unused)]\nfn f() {}", "#![allow(unused)]\nfn f() {}", True),
        ("a.rs", "#[allow(\n  a,\n)]", "#[allow(\n  a,\n  b,\n)]", True),
        ("pyproject.toml", "", '[tool]\nruff.exclude = ["a.py"]\n', True),
        ("package.json", "{}", '{"eslintIgnore": ["a.js"]}', True),
        ("package.json", "{}", '{"devDependencies": {"stylelint": "1"}}', False),
        ("a.py", "# ruff: noqa: E501\nimport a\nf()", "# ruff: noqa: E501\nf()", False),
        ("a.py", "g(\n)\nf(a)  # noqa", "g()\nf(\n  a\n)  # noqa", False),
        ("a.ts", "f()\n// @ts-ignore\ng(a)", "// @ts-ignore\ng(b)", False),
        ("a.rs", "x.unwrap()", 'x.expect("there")', False),
    ],
)
def test_silencing(path, old, new, silences):
    assert bool(silencing(path, old, new)) == silences
