"""Works out a Python project's test command and environment."""

import base64
import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import platformdirs

from common.domain.mission.scope import folders_above
from nightcrew.project.survey.checkout import Checkout, Suite, table

_TESTS_SAMPLED = 20
_TEST = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
_PYTEST_SECTIONS = {
    "pytest.ini": "",
    ".pytest.ini": "",
    "pytest.toml": "",
    "pyproject.toml": "[tool.pytest",
    "setup.cfg": "[tool:pytest]",
    "tox.ini": "[pytest]",
}
# Where hatch-vcs, setuptools-scm and their like are told to write the version.
_VERSION_SETTING = re.compile(
    r"""(?:version[-_]file|write[-_]to)["']?\s*[=:]\s*["']([\w./-]+)["']"""
)
_PYTEST = re.compile(r"""['"]pytest(?![\w-])""")
_TEST_GROUPS = ("test", "tests", "testing", "dev")


class PythonProject:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._settings = checkout.parsed("pyproject.toml")

    def installed(self) -> list[str]:
        """Virtual environments, and the version files that installing the project wrote."""
        checkout = self._checkout
        named = _VERSION_SETTING.findall(
            checkout.text("pyproject.toml") + checkout.text("setup.py")
        )
        inside = (os.path.normpath(name) for name in named if not name.startswith(("/", "..")))
        packages = checkout.folders_with("__init__.py")
        usual = (f"{package}_version.py" for package in packages)
        return checkout.untracked((".venv", "venv", *inside, *usual))

    def suite(self) -> Suite | None:
        checkout = self._checkout
        tests = sorted(filter(_TEST.search, checkout.tracked))
        configuration = [
            f"/{name}"
            for name, section in _PYTEST_SECTIONS.items()
            if name in checkout.tracked and section in checkout.text(name)
        ]
        if any(PurePosixPath(path).name == "conftest.py" for path in checkout.tracked):
            configuration.append("conftest.py")
        if not (tests or configuration):
            return None
        venv = next(self._environments(), None)
        has_pytest = bool(venv) and checkout.has(f"{venv}/bin/pytest")
        # pytest may be installed and yet not be what the project's own scripts run.
        scripts = map(checkout.text, ("tox.ini", "Makefile", "makefile"))
        own_way = any("-m unittest" in script for script in scripts)
        plain = not configuration and (own_way or not has_pytest) and self._unittest(tests)
        ready = venv and (plain or has_pytest)
        if not ready and (setup := self._setup(venv, pytest=not plain)):
            return Suite(f".venv/bin/python -m {plain or 'pytest -q'}", (*configuration,), setup)
        python = shlex.quote(f"{venv}/bin/python") if venv else _system_python()
        outside = (venv,) if venv and os.path.isabs(venv) else ()
        return Suite(f"{python} -m {plain or 'pytest -q'}", (*configuration,), read=outside)

    def _environments(self) -> Iterator[str]:
        checkout = self._checkout
        places = (*checkout.untracked((".venv", "venv")), *self._kept_by_poetry())
        return (place for place in places if checkout.has(f"{place}/bin/python"))

    def _uses_poetry(self) -> bool:
        tracked = self._checkout.tracked
        declared = bool(table(self._settings, "tool", "poetry")) and "uv.lock" not in tracked
        return declared or "poetry.lock" in tracked

    def _kept_by_poetry(self) -> list[str]:
        """Poetry keeps environments in its cache, named by a digest of the project's path."""
        if not self._uses_poetry():
            return []
        digest = hashlib.sha256(os.fsencode(os.path.realpath(self._checkout.root))).digest()
        cache = os.environ.get("POETRY_CACHE_DIR") or platformdirs.user_cache_dir("pypoetry")
        folder = Path(os.environ.get("POETRY_VIRTUALENVS_PATH") or Path(cache, "virtualenvs"))
        found = folder.absolute().glob(f"*-{base64.urlsafe_b64encode(digest).decode()[:8]}-py*")
        return [str(path) for path in sorted(found, key=os.path.getmtime, reverse=True)]

    def _setup(self, venv: str | None, *, pytest: bool) -> str | None:
        """A command that makes `.venv`, unless the Python on PATH is the one that is meant."""
        checkout, project = self._checkout, table(self._settings, "project")
        if not venv and (os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")):
            return None
        extra = _with_pytest(table(project, "optional-dependencies"))
        group = _with_pytest(table(self._settings, "dependency-groups"))
        if self._uses_poetry():
            groups = table(self._settings, "tool", "poetry", "group")
            group = _with_pytest(groups) or group
            chosen = _option("--with", group) or _option("--extras", extra)
            return f"POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction{chosen}"
        if not project:
            return None
        declared = _PYTEST.search(checkout.text("pyproject.toml"))
        more = " pytest" * (pytest and not declared)
        if shutil.which("uv") and (checkout.has("uv.lock") or table(self._settings, "tool", "uv")):
            frozen = " --frozen" * ("uv.lock" in checkout.tracked)
            members = " --all-packages" * bool(table(self._settings, "tool", "uv", "workspace"))
            chosen = _option("--group", group) or _option("--extra", extra)
            return f"uv sync{frozen}{members}{chosen}" + f" && uv pip install{more}" * bool(more)
        needs_installing = project.get("dependencies") or checkout.tracks("src") or extra
        if not (venv or needs_installing or "version" in str(project.get("dynamic"))):
            return None
        wanted = shlex.quote(f".[{extra}]" if extra else ".") + " pytest" * (pytest and not extra)
        if shutil.which("uv"):
            return f"uv venv && uv pip install -e {wanted}{_option('--group', group)}"
        return f"{_system_python()} -m venv .venv && .venv/bin/pip install -e {wanted}"

    def _unittest(self, tests: list[str]) -> str | None:
        """The module and arguments with which unittest finds every test, if a sample shows so."""
        sample = "\n".join(map(self._checkout.text, tests[:_TESTS_SAMPLED]))
        # Discovery enters only packages, and passes when it finds no test at all.
        starts = {self._above_packages(test) for test in tests}
        if (
            all(path.isprintable() and os.path.basename(path).startswith("test") for path in tests)
            and "unittest" in sample
            and not re.search(r"^(import pytest|from pytest|(async )?def test)", sample, re.M)
            and len(starts) == 1
        ):
            start = starts.pop()
            return "unittest" + (f" discover -s {shlex.quote('./' + start)}" if start else "")
        return None

    def _above_packages(self, path: str) -> str:
        """The closest folder around a file that is not a package; "" for the root."""
        plain = (f for f in folders_above(path) if f"{f}/__init__.py" not in self._checkout.tracked)
        return next(plain, "")


def _with_pytest(groups: dict[str, object]) -> str | None:
    """The group of dependencies that holds pytest."""
    names = (name for name in (*_TEST_GROUPS, *groups) if _PYTEST.search(str(groups.get(name))))
    return next(names, None)


def _option(flag: str, value: str | None) -> str:
    return f" {flag} {shlex.quote(value)}" if value else ""


def _system_python() -> str:
    return "python" if shutil.which("python") else "python3"
