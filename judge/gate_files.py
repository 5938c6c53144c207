"""Which parts of a repository decide what the gate does, and whether a change edits them."""

import configparser
import fnmatch
import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterable, Iterator
from typing import Any

_ALWAYS = (
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "tox.ini",
    "noxfile.py",
    "sitecustomize.py",
    "usercustomize.py",
    "jest.config.*",
    "vitest.config.*",
    "playwright.config.*",
    ".mocharc*",
    ".rspec",
)
# Files that matter only if one of the mission's commands names the program that reads them.
_BY_PROGRAM = {
    "make": ("Makefile", "makefile", "GNUmakefile", "*.mk"),
    "just": ("justfile", "Justfile"),
    "npm": (".npmrc",),
    "ruff": ("ruff.toml", ".ruff.toml"),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "flake8": (".flake8",),
    "eslint": (".eslintrc*", "eslint.config.*", ".eslintignore"),
}
_INTERPRETER = re.compile(r"(ba|z)?sh|python[\d.]*|node|ruby|perl|source|\.")
_OPERATOR = re.compile(r"[;&|()\n!]+|then|do|else|if|exec|env")
_HOOK = re.compile(r"\bpytest_(?!addoption|configure|generate)\w+|collect_ignore|autouse")
_BUILD_SWITCH = re.compile(
    r"skipTests|test\.skip|testFailureIgnore|<skip>|<(ex|in)clude>|ignoreFailures|enabled\s*=\s*false"
    r"|^\s*(autotests|doctest|harness|test|runner)\s*="
)


class GateFiles:
    def __init__(self, commands: Iterable[str]) -> None:
        """`commands` are those by which the mission verifies a change."""
        commands = list(commands)
        self._words = set(re.findall(r"[\w.-]+", " ".join(commands)))
        self._programs = {path for command in commands for path in _programs(command)}
        by_program = (names for tool, names in _BY_PROGRAM.items() if tool in self._words)
        self._names = (*_ALWAYS, *(name for names in by_program for name in names))

    def concerns(self, path: str) -> bool:
        """Whether some edit of this file could be an edit of the gate."""
        return self._setting(path, "") is not None

    def edited(self, path: str, old: str, new: str) -> bool:
        return self._setting(path, old) != self._setting(path, new)

    def _setting(self, path: str, text: str) -> object:
        """What the gate reads in a file. A manifest's dependencies are no part of that."""
        name = path.rpartition("/")[2]
        if path in self._programs or any(fnmatch.fnmatchcase(name, n) for n in self._names):
            return text
        try:
            match name:
                case "conftest.py":
                    return text if _HOOK.search(text) else ""
                case "pyproject.toml":
                    tools = tomllib.loads(text).get("tool", {})
                    return self._pick(tools, ("pytest", "tox", "coverage"))
                case "setup.cfg":
                    parser = configparser.ConfigParser(interpolation=None, strict=False)
                    parser.read_string(text)
                    sections = {key: dict(parser[key]) for key in parser.sections()}
                    return self._pick(sections, ("tool:pytest",))
                case "package.json":
                    package = json.loads(text or "{}")
                    scripts = self._pick(
                        package.get("scripts", {}), ("test", "pretest", "posttest")
                    )
                    return scripts, self._pick(package, ("jest", "mocha", "ava"))
                case "Cargo.toml" | "config.toml" | "pom.xml" | "build.gradle" | "build.gradle.kts":
                    return [
                        line.strip() for line in text.splitlines() if _BUILD_SWITCH.search(line)
                    ]
                case _:
                    return None
        except (ValueError, AttributeError, TypeError, RecursionError, configparser.Error):
            return text

    def _pick(self, table: dict[str, Any], always: tuple[str, ...]) -> dict[str, Any]:
        return {key: value for key, value in table.items() if key in always or key in self._words}


def _programs(command: str) -> Iterator[str]:
    """Paths that a command runs or takes its settings from, as opposed to those it looks at."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=";&|()\n")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    expecting, previous = True, ""
    for word in words:
        if previous == "-m" and expecting:
            # `python -m pytest` imports from the current folder first.
            yield from (f"{word}.py", f"{word}/__main__.py", f"{word}/__init__.py")
            expecting = False
        elif _OPERATOR.fullmatch(word):
            expecting = True
        elif previous in ("-c", "--config"):
            yield os.path.normpath(word)
            expecting = False
        elif expecting and not word.startswith("-") and "=" not in word:
            expecting = bool(_INTERPRETER.fullmatch(word.rpartition("/")[2]))
            if "/" in word or (previous and not _OPERATOR.fullmatch(previous)):
                yield os.path.normpath(word)
        previous = word
