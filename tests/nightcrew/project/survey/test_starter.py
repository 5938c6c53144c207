"""The mission that `init` writes fits the repository, loads, and does no harm."""

import json
import re
import subprocess
import sys

import pytest

from nightcrew.project.inputs.mission_file import load
from nightcrew.project.survey.starter import starter

UNITTEST = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): self.fail('ran')\n"
PACKAGE = '{"scripts": {"test": "jest"}}'


def start(root, tracked, ignored=(), mounts=True):
    root.mkdir(exist_ok=True)
    for name, text in {**tracked, **dict.fromkeys(ignored, "")}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "nightcrew.toml").write_text(
        starter(root, list(tracked), lambda: mounts), encoding="utf-8"
    )
    return load(root / "nightcrew.toml")


def sh(command, root):
    return subprocess.run(command, shell=True, cwd=root, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("tracked", "gate", "protected"),
    [
        ({"tests/test_a.py": "def test_a(): ..."}, "-m pytest -q", ()),
        ({"t/a/test_a.py": UNITTEST, "t/b/test_b.py": UNITTEST}, "-m pytest -q", ()),
        ({"pytest.ini": "", "t/conftest.py": ""}, "-m pytest -q", ("/pytest.ini", "conftest.py")),
        ({"a.py": "", "pyproject.toml": "[tool.pytest]"}, "-m pytest -q", ("/pyproject.toml",)),
        ({"package.json": PACKAGE, "a.js": ""}, "npm test", ("/package.json",)),
        ({"package.json": PACKAGE, "pnpm-lock.yaml": ""}, "pnpm test", ("/package.json",)),
        ({"package.json": PACKAGE, "yarn.lock": ""}, "yarn test", ("/package.json",)),
        ({"Cargo.toml": "[workspace]"}, "cargo test --workspace", ("/Cargo.toml",)),
        ({"pom.xml": ""}, "mvn -B test", ("/pom.xml",)),
        ({"build.gradle": "", "gradlew": ""}, "./gradlew test", ("/build.gradle", "/gradlew")),
        ({"go.mod": "", "a.go": "", "b.go": "", "test_x.py": ""}, "go test ./...", ("/go.mod",)),
        ({"Makefile": "all:\ntest: all\n", "a.c": ""}, "make test", ("/Makefile",)),
    ],
)
def test_the_test_command_is_detected_and_its_files_protected(tmp_path, tracked, gate, protected):
    mission = start(tmp_path, tracked)
    assert re.sub(r"^python3? ", "", mission.judge.gate) == gate
    assert mission.repo.protect == protected


def workspace(root=None, **more):
    """Package b uses a, and only b has tests."""
    packages = {
        "package.json": {"workspaces": ["packages/*"]} | (root or {}),
        "packages/a/package.json": {"name": "a"} | more,
        "packages/b/package.json": {"name": "b", "dependencies": {"a": "*"}} | json.loads(PACKAGE),
        "examples/package.json": {"name": "stranger"} | json.loads(PACKAGE),
    }
    return {name: json.dumps(package) for name, package in packages.items()}


PNPM = {"package.json": "{}", "pnpm-workspace.yaml": "packages:\n  - 'packages/*' # all\n"}
BUILT = {"main": "./dist/a.js", "scripts": {"build": "tsc"}}
MODULES = {"a/go.mod": "", "a/a_test.go": "", "b/go.mod": "", "a/testdata/go.mod": ""}


@pytest.mark.parametrize(
    ("tracked", "gate"),
    [
        (workspace(), "npm test --workspaces --if-present"),
        (workspace() | PNPM, "pnpm --recursive run test"),
        (workspace() | {"yarn.lock": ""}, "yarn workspace b run test"),
        (workspace(scripts={"test": "jest"}) | {"yarn.lock": ""}, "yarn workspaces run test"),
        (
            workspace() | {"yarn.lock": "", ".yarnrc.yml": ""},
            "yarn workspaces foreach --all --topological run test",
        ),
        (
            workspace({"scripts": {"test": "jest"}}, **BUILT),
            "npm run build --workspaces --if-present && npm test",
        ),
        (workspace({"scripts": {"test": "jest", "pretest": "npm run build"}}, **BUILT), "npm test"),
        (
            workspace(
                {"scripts": {"test": "turbo test --parallel", "build": "turbo build"}}, **BUILT
            ),
            "npm run build && npm test",
        ),
        (MODULES, "(cd ./a/ && go test ./...)"),
        (MODULES | {"go.work": "use (\n\t./a\n\t./b\n)\n"}, "go test ./a/... ./b/..."),
        ({"core/Cargo.toml": ""}, "cargo test --manifest-path core/Cargo.toml"),
    ],
)
def test_a_workspace_gets_a_gate_that_tests_every_package(tmp_path, tracked, gate):
    assert start(tmp_path, tracked).judge.gate == gate


def test_a_workspace_is_carried_only_where_its_links_lead_to_the_worktree(tmp_path):
    files, installed = workspace() | {"package-lock.json": ""}, ["node_modules/a"]
    assert start(tmp_path, files, installed).repo.carry == ("node_modules",)
    repo = start(tmp_path, files, installed, mounts=False).repo
    assert (repo.carry, repo.setup) == (None, "npm ci --no-audit --no-fund")


@pytest.mark.parametrize(
    ("scripts", "settings", "setup"),
    [
        ({"test": "npm run lint && vitest run --typecheck"}, "", True),
        ({"test": "npm run test:types", "test:types": "vitest --typecheck.only"}, "", True),
        ({"test": "vitest"}, "test: { typecheck: { enabled: true } }", True),
        ({"test": "vitest", "types": "vitest --typecheck"}, "", False),
    ],
)
def test_tests_that_write_into_a_package_get_a_copy_of_their_own(
    tmp_path, scripts, settings, setup
):
    files = {"package.json": json.dumps({"scripts": scripts}), "vitest.config.ts": settings}
    repo = start(tmp_path, files, ["node_modules/a"]).repo
    assert (bool(repo.setup), bool(repo.carry)) == (setup, not setup)


PROJECT = '[project]\nname = "a"\n'


@pytest.mark.parametrize(
    ("settings", "ignored", "setup"),
    [
        (
            PROJECT + 'optional-dependencies.ci = ["pytest>=9"]',
            ["uv.lock", ".venv/bin/python"],
            "uv sync --extra ci",
        ),
        (PROJECT + '[dependency-groups]\ntests = ["pytest"]', ["uv.lock"], "uv sync --group tests"),
        (PROJECT + 'dynamic = ["version"]', [], "uv venv && uv pip install -e . pytest"),
        (
            '[tool.poetry.group.qa.dependencies]\npytest = "*"',
            [],
            "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction --with qa",
        ),
    ],
)
def test_where_pytest_is_not_installed_setup_installs_it(
    tmp_path, monkeypatch, settings, ignored, setup
):
    (tmp_path / "uv").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    mission = start(tmp_path / "a", {"pyproject.toml": settings, "test_a.py": ""}, ignored)
    assert (mission.repo.setup, mission.judge.gate) == (setup, ".venv/bin/python -m pytest -q")


def test_a_virtual_environment_is_used_and_carried(tmp_path):
    mission = start(tmp_path, {"test_a.py": ""}, ignored=[".venv/bin/python"])
    assert mission.judge.gate == ".venv/bin/python -m pytest -q"
    assert mission.repo.carry == (".venv",)


@pytest.mark.parametrize(
    "files",
    [
        ["test_a.py"],
        ["my tests/test_a.py"],
        ["tests/test_a.py", "tests/__init__.py"],
        ["src/p/tests/test_a.py", "src/p/tests/__init__.py", "src/p/__init__.py"],
    ],
)
def test_a_unittest_gate_really_finds_the_tests(tmp_path, files):
    gate = start(tmp_path, dict.fromkeys(files, "") | {files[0]: UNITTEST}).judge.gate
    assert "-m unittest" in gate
    assert "Ran 1 test" in sh(f"{sys.executable} {gate.partition(' ')[2]}", tmp_path).stderr


def test_an_installed_pytest_is_not_taken_for_the_gate_of_a_project_that_runs_unittest(tmp_path):
    files = {
        "test_a.py": UNITTEST,
        "tox.ini": "commands = python -m unittest",
        ".gitignore": ".venv",
    }
    installed = [".venv/bin/pytest", ".venv/bin/python", ".venv/pyvenv.cfg"]
    assert start(tmp_path, files, installed).judge.gate == ".venv/bin/python -m unittest"


@pytest.mark.parametrize(
    "tracked",
    [
        {},
        {"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\" && exit 1"}}'},
        {"package.json": "[", "Makefile": "test := 1\n.PHONY: test\n"},
    ],
)
def test_with_no_test_command_the_gate_fails_and_says_to_set_it(tmp_path, tracked):
    result = sh(start(tmp_path, tracked).judge.gate, tmp_path)
    assert result.returncode == 1
    assert "Set judge.gate" in result.stderr


def test_unedited_it_lists_the_main_language_and_changes_nothing(tmp_path):
    mission = start(tmp_path, {"src/a.ts": "", "b.js": "", "c.py": ""})
    assert sh(f"git init -q && git add . && {mission.planner.find}", tmp_path).stdout.split() == [
        "b.js",
        "src/a.ts",
    ]
    assert [rung.command for rung in mission.worker] == ["true {paths}"]
    assert not mission.model_labels()


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("My App (v2).lock", "My-App-v2-lock"),
        ('.a"$b\n', "a-b"),
        ("größe", "größe"),
        ("...", "mission"),
        ("x\udcff", "x"),
        ("語" * 80, "語" * 60),
    ],
    ids=ascii,
)
def test_any_folder_gives_a_usable_name(tmp_path, folder, name):
    assert start(tmp_path / folder, {}).name == name


def test_the_commented_model_variant_loads_when_its_advice_is_followed(tmp_path):
    plain, _, variant = starter(tmp_path, []).partition("with these:")
    kept = re.sub(r"(?s)\n\[planner\].*?\n\[judge\]", "\n[judge]", plain)
    (tmp_path / "m.toml").write_text(kept + re.sub(r"(?m)^# ?", "", variant))
    assert set(load(tmp_path / "m.toml").model_labels()) == {"planner.model", "worker.model"}
