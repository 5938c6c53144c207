"""Real test runners, and a real sandbox to run them in."""

import os
import shutil
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from common import sandbox
from nightcrew.project.checking.dry_run import dry_run
from nightcrew.project.project import open_project

PACKAGES = Path(__file__).with_name("node_modules")
PYTEST = f"{sys.executable} -m pytest -p no:cacheprovider"


def require(project, *programs):
    for program in programs:
        found = shutil.which(program, path=f"{project.env['PATH']}:{PACKAGES}/.bin")
        if not (found := found or shutil.which(program)):
            missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            missing(f"{program} is missing")
        project.env["PATH"] += f":{os.path.dirname(found)}"


@asynccontextmanager
async def workspace_of(project, files, **judge):
    """A workspace on a commit of `files`. Its `commands` are those in its transcript."""
    if "package.json" in files:
        (project.root / "node_modules").mkdir()
        for package in PACKAGES.glob("*"):
            (project.root / "node_modules" / package.name).symlink_to(package)
    project.commit({".gitignore": "node_modules/\n", **files})
    # Two edits of one size within a second would look alike to Python's cache.
    variables = {"PYTHONDONTWRITEBYTECODE": "1", "GOCACHE": str(project.folder.parent / "go")}
    Path(variables["GOCACHE"]).mkdir(exist_ok=True)
    spec = {"read": [str(PACKAGES.parent)], "write": [variables["GOCACHE"]], "env": [*variables]}
    project.mission(judge=judge, sandbox=spec)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("PATH", "NIGHTCREW_HOME"):
            patch.setenv(name, project.env[name])
        for name, value in variables.items():
            patch.setenv(name, value)
        opened, commands = open_project(project.root / "nightcrew.toml"), []
        run_spec, box = opened.run_spec, sandbox.choose(opened.mission.sandbox, print, models=False)

        async def record(ran):
            commands.append(ran)

        with dry_run(opened, "test") as (_, pool):
            async with pool.workspace(
                run_spec, box, run_spec.source.base, "fresh", record
            ) as workspace:
                workspace.commands = commands
                yield workspace


def edit(workspace, path, old, new):
    file = workspace.worktree.root / path
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
