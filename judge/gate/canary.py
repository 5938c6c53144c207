"""Breaks a worktree on purpose. A gate that still passes is not looking at that tree."""

import re
from pathlib import Path

from common.test_sources.weakening import holds_tests

_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|rs|go|java|kt|cs|rb|php|swift|c|cc|cpp|h|hpp)$")
# Breaking these would fail a gate that imports the code under test from somewhere else.
_HARNESS = re.compile(r"(^|/)(setup|noxfile|manage|run_?tests)\.py$|\.config\.\w+$")
_RUBBLE = ")]} broken on purpose by nightcrew check\n"


def break_on_purpose(root: Path, tracked: list[str]) -> int:
    """Break the code but not its tests or, where there is no such code, every file."""
    files = [path for path in tracked if (root / path).is_file() and not (root / path).is_symlink()]
    # Rust keeps its tests in the files that they test.
    tests = {path for path in files if holds_tests(path) and not path.endswith(".rs")}
    code = [p for p in files if _CODE.search(p) and not _HARNESS.search(p) and p not in tests]
    for path in code or files:
        (root / path).write_text(_RUBBLE)
    return len(code or files)
