"""A real migration: `ruff --fix` on Faker's source from PyPI, with its own tests as the gate."""

import subprocess
import sys
from pathlib import Path

from benchmarks import stage
from benchmarks.migration import Migration
from tests.project import Project

SOURCE, TOOLS = (Path(__file__).with_name(f"faker-{part}.txt") for part in ("source", "tools"))
CHANGES = 751
# It compares with `typing.Iterable`, which the test passes in and the fix replaces.
CULPRIT = "faker/providers/python/__init__.py"
GATE = ".venv/bin/python -m pytest -q"

_RUFF = (
    ".venv/bin/ruff check --no-cache --target-version py310 --select UP,I001,I002,F401 "
    """--config 'lint.isort.required-imports = ["from __future__ import annotations"]'"""
)


def prepare(project: Project) -> Migration:
    downloads, venv = project.folder / "downloads", project.root / ".venv"
    pip = (sys.executable, "-m", "pip", "--quiet")
    _run(*pip, "download", "--no-deps", "--require-hashes", "-r", SOURCE, "--dest", downloads)
    (archive,) = downloads.iterdir()
    _run("tar", "-xzf", archive, "--strip-components=1", "--no-same-owner", "-C", project.root)
    _run(sys.executable, "-m", "venv", "--without-pip", venv)
    _run(*pip, "--python", venv / "bin/python", "install", "-r", TOOLS)
    project.commit({".gitignore": ".venv/\n__pycache__/\n"})
    stage.mission(
        project,
        goal="Use modern Python syntax and tidy imports.",
        planner={
            "find": f"{_RUFF} --quiet --output-format concise faker | cut -d: -f1 | sort -u",
            "check": f"{_RUFF} --diff {{paths}}",
        },
        worker={"command": f"{_RUFF} --fix-only {{paths}}"},
        judge={"gate": GATE},
    )
    return Migration(GATE, CHANGES, [{CULPRIT}])


def _run(*argv: str | Path) -> None:
    subprocess.run(argv, check=True)
