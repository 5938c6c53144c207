"""Works out a repository's language and test command from its files, without running any."""

import json
import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from common.errors import NightcrewError
from common.scope import folders_above
from nightcrew.inputs import text_file

_MAX_BYTES = 1 << 20
_TESTS_SAMPLED = 20
_LANGUAGES = {
    "python": ("py",),
    "node": ("js", "jsx", "mjs", "cjs", "ts", "tsx", "vue", "svelte"),
    "rust": ("rs",),
    "jvm": ("java", "kt", "scala"),
    "go": ("go",),
    "c": ("c", "h", "cc", "cpp", "hpp"),
    "csharp": ("cs",),
    "ruby": ("rb",),
    "php": ("php",),
    "swift": ("swift",),
    "shell": ("sh",),
}
_PYTHON_TEST = re.compile(r"(^|/)(test[^/]*|[^/]*_test)\.py$")
_PYTEST_SECTIONS = {
    "pytest.ini": "",
    ".pytest.ini": "",
    "pytest.toml": "",
    "pyproject.toml": "[tool.pytest",
    "setup.cfg": "[tool:pytest]",
    "tox.ini": "[pytest]",
}
_NODE_CONFIGURATION = re.compile(r"((jest|vitest|playwright|ava)\.config|\.mocharc)(\.\w+)?")
_MAKE_TARGET = re.compile(r"^(?:[\w.-]+ +)*test(?: +[\w.-]+)* *:(?!:?=)", re.MULTILINE)


@dataclass(frozen=True)
class Suite:
    command: str
    # Patterns for the files that decide what the command tests.
    configuration: tuple[str, ...] = ()


class Survey:
    def __init__(self, root: Path, tracked: Sequence[str]) -> None:
        self._root = root
        self._tracked = frozenset(tracked)
        self._suffixes = Counter(PurePosixPath(path).suffix[1:] for path in self._tracked)
        sizes = {name: sum(self._suffixes[s] for s in own) for name, own in _LANGUAGES.items()}
        self._languages = sorted((n for n in sizes if sizes[n]), key=lambda name: -sizes[name])

    def suffixes(self) -> list[str]:
        """The file endings in use for the main language."""
        return [s for name in self._languages[:1] for s in _LANGUAGES[name] if self._suffixes[s]]

    def installed(self) -> list[str]:
        """Folders of dependencies that the checkout has and a fresh worktree would lack."""
        beside = sorted(
            p.removesuffix("package.json") for p in self._tracked if p.endswith("/package.json")
        )
        usual = (".venv", "venv", "node_modules", *(f"{folder}node_modules" for folder in beside))
        present = [name for name in usual if os.path.isdir(self._root / name)]
        return [n for n in present if not any(p.startswith(f"{n}/") for p in self._tracked)]

    def suite(self) -> Suite | None:
        """The main language's tests, else a Makefile's, else those of any other language."""
        by_language = {
            "python": self._python,
            "node": self._node,
            "rust": self._cargo,
            "jvm": self._jvm,
            "go": self._go,
        }
        detectors = [by_language.get(name) for name in (*self._languages, *by_language)]
        detectors.insert(1 if self._languages else 0, self._make)
        return next((suite for detect in detectors if detect and (suite := detect())), None)

    def _python(self) -> Suite | None:
        tests = sorted(filter(_PYTHON_TEST.search, self._tracked))
        configuration = [
            f"/{name}"
            for name, section in _PYTEST_SECTIONS.items()
            if name in self._tracked and section in self._text(name)
        ]
        if any(PurePosixPath(path).name == "conftest.py" for path in self._tracked):
            configuration.append("conftest.py")
        if not (tests or configuration):
            return None
        venvs = [
            name for name in self.installed() if os.path.exists(self._root / name / "bin/python")
        ]
        python = f"{venvs[0]}/bin/python" if venvs else _system_python()
        has_pytest = any(os.path.exists(self._root / name / "bin/pytest") for name in venvs[:1])
        # pytest may be installed and yet not be what the project's own scripts run.
        scripts = (name for name in ("tox.ini", "Makefile", "makefile") if name in self._tracked)
        own_way = any("-m unittest" in self._text(name) for name in scripts)
        if not configuration and (own_way or not has_pytest) and self._is_unittest(tests):
            # Discovery enters only packages, and passes when it finds no test at all.
            starts = {self._above_packages(test) for test in tests}
            if len(starts) == 1:
                start = starts.pop()
                search = f" discover -s {shlex.quote('./' + start)}" if start else ""
                return Suite(f"{python} -m unittest{search}")
        return Suite(f"{python} -m pytest -q", tuple(configuration))

    def _above_packages(self, path: str) -> str:
        """The closest folder around a file that is not a package; "" for the root."""
        plain = (f for f in folders_above(path) if f"{f}/__init__.py" not in self._tracked)
        return next(plain, "")

    def _is_unittest(self, tests: list[str]) -> bool:
        """Whether unittest would find every test, as far as a sample shows."""
        sample = "\n".join(map(self._text, tests[:_TESTS_SAMPLED]))
        return (
            all(path.isprintable() and os.path.basename(path).startswith("test") for path in tests)
            and "unittest" in sample
            and not re.search(r"^(import pytest|from pytest|(async )?def test)", sample, re.M)
        )

    def _node(self) -> Suite | None:
        try:
            package = json.loads(self._text("package.json"))
        except (ValueError, RecursionError):
            return None
        match package:
            case {"scripts": {"test": str(script)}} if script.strip():
                if "no test specified" in script:
                    return None
            case _:
                return None
        declared = str(package.get("packageManager")).partition("@")[0]
        locks = {"pnpm": "pnpm-lock.yaml", "yarn": "yarn.lock"}
        locked = next((tool for tool, lock in locks.items() if lock in self._tracked), "npm")
        tool = declared if declared in ("npm", *locks) else locked
        names = sorted(filter(_NODE_CONFIGURATION.fullmatch, self._tracked))
        return Suite(f"{tool} test", self._present("package.json", *names))

    def _cargo(self) -> Suite | None:
        if "Cargo.toml" not in self._tracked:
            return None
        every = " --workspace" if "[workspace]" in self._text("Cargo.toml") else ""
        return Suite(f"cargo test{every}", self._present("Cargo.toml", ".cargo/config.toml"))

    def _jvm(self) -> Suite | None:
        if "pom.xml" in self._tracked:
            maven = "./mvnw" if "mvnw" in self._tracked else "mvn"
            return Suite(f"{maven} -B test", self._present("pom.xml", "mvnw"))
        builds = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
        if self._present(*builds):
            gradle = "./gradlew" if "gradlew" in self._tracked else "gradle"
            return Suite(f"{gradle} test", self._present(*builds, "gradlew"))
        return None

    def _go(self) -> Suite | None:
        return Suite("go test ./...", ("/go.mod",)) if "go.mod" in self._tracked else None

    def _make(self) -> Suite | None:
        for name in ("GNUmakefile", "makefile", "Makefile"):
            if _MAKE_TARGET.search(self._text(name)):
                return Suite("make test", (f"/{name}",))
        return None

    def _present(self, *names: str) -> tuple[str, ...]:
        return tuple(f"/{name}" for name in names if name in self._tracked)

    def _text(self, name: str) -> str:
        """A tracked file's text. One that cannot be read is merely no evidence."""
        if name not in self._tracked:
            return ""
        try:
            return text_file.read(self._root / name, "file", _MAX_BYTES)
        except NightcrewError:
            return ""


def _system_python() -> str:
    return "python" if shutil.which("python") else "python3"
