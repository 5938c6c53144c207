"""Which parts of a repository decide what the gate does, and whether a change edits them."""

import ast
import configparser
import fnmatch
import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from common.test_sources.source_tests import python

_JAVASCRIPT = "npm npx yarn pnpm bun jest vitest mocha playwright"
_ALWAYS = ("pytest.ini", ".pytest.ini", "pytest.toml", "sitecustomize.py", "usercustomize.py")
# Files that matter only if the commands name one of the programs that read them.
_BY_PROGRAM = {
    "make": ("Makefile", "makefile", "GNUmakefile", "*.mk"),
    "just": ("justfile", "Justfile"),
    "tox": ("tox.ini",),
    "nox": ("noxfile.py",),
    "ruff": ("ruff.toml", ".ruff.toml"),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "flake8": (".flake8",),
    "eslint": (".eslintrc*", "eslint.config.*", ".eslintignore"),
    "rspec": (".rspec",),
    _JAVASCRIPT: ("jest.config.*", "vitest.config.*", "playwright.config.*", ".mocharc*"),
}
# Python programs that have settings in shared files, and that a module at the root would replace.
_CHECKERS = ("pytest", "unittest", "tox", "coverage", "ruff", "mypy", "pyright", "flake8", "pylint")
# A script that verifies, as opposed to the program under test or a file of tests.
_HARNESS = re.compile(
    r"(^|/)((run[_-]?)?(tests?|checks?|verify|lint|gate|smoke|ci)|check_\w+)(\.(sh|py|[cm]?js))?$"
)
_OPTION_WITH_FILE = re.compile(r"(?:\s-c|\s--config|\bmake\s+-f)[\s=]+([\w./-]+)")
_WORD = re.compile(r"[\w./:-]+")
_HOOK = re.compile(r"pytest_(?!addoption|generate_tests)\w+|collect_ignore\w*")
_BUILD_SWITCH = re.compile(
    r"skipTests|test\.skip|testFailureIgnore|<skip>|<(ex|in)clude>|ignoreFailures"
    r"|enabled\s*=\s*false|^\s*(autotests|doctest|harness|test|runner)\s*="
)
_BUILD_FILE = re.compile(r"(^|/)(Cargo\.toml|\.cargo/config\.toml|pom\.xml|build\.gradle(\.kts)?)$")
# What a formatter changes.
_LAYOUT = re.compile(r"""[\s"';,]""")
MAX_SCRIPTS_FOLLOWED = 50


class GateFiles:
    def __init__(self, commands: Iterable[str], read: Callable[[str], str]) -> None:
        """`commands` verify a change. `read` gives a file as it was before, or an empty text."""
        self._commands, self._read = "\n".join(commands), read
        self._named = {os.path.normpath(word) for word in _WORD.findall(self._commands)}

    def concerns(self, path: str) -> bool:
        """Whether some edit of this file could be an edit of the gate."""
        return self._setting(path, "") is not None

    def edited(self, path: str, old: str, new: str) -> bool:
        # A new package brings a test script of its own, and replaces none.
        if not old and path.endswith("/package.json"):
            return False
        return self._setting(path, old) != self._setting(path, new)

    @cached_property
    def _words(self) -> set[str]:
        """The words of the commands, and of the recipes and scripts that those run."""
        try:
            scripts = dict(json.loads(self._read("package.json") or "{}").get("scripts", {}))
        except (ValueError, TypeError, AttributeError, RecursionError):
            scripts = {}
        words, todo, followed = set[str](), list(self._named), 0
        while todo:
            if (word := todo.pop()) in words:
                continue
            words |= {word, word.rpartition("/")[2]}
            text = str(scripts.get(word, "")) + ("\ntest" if word in _JAVASCRIPT.split() else "")
            is_script = word.endswith(".sh") or (_HARNESS.search(word) and "." not in word)
            if (word == "make" or is_script) and (followed := followed + 1) < MAX_SCRIPTS_FOLLOWED:
                text += "\n" + self._read("Makefile" if word == "make" else word)
            todo += map(os.path.normpath, _WORD.findall(text))
        return words

    def _is_run(self, path: str) -> bool:
        """A word may leave out leading folders, since commands change folder."""
        parts = path.split("/")
        spellings = {"/".join(parts[start:]) for start in range(len(parts))}
        configs = map(os.path.normpath, _OPTION_WITH_FILE.findall(self._commands))
        if not spellings.isdisjoint(configs):
            return True
        if _HARNESS.search(path):
            return not spellings.isdisjoint(self._words)
        return path.endswith(".sh") and not spellings.isdisjoint(self._named)

    def _setting(self, path: str, text: str) -> object:
        """What the gate reads in a file. A manifest's dependencies are no part of that."""
        name, words = path.rpartition("/")[2], self._words
        read_by = (names for key, names in _BY_PROGRAM.items() if not words.isdisjoint(key.split()))
        names = (*_ALWAYS, *(name for names in read_by for name in names))
        if self._is_run(path) or any(fnmatch.fnmatchcase(name, pattern) for pattern in names):
            return _LAYOUT.sub("", text) if re.search(r"\.([cm]?[jt]s|py)$", name) else text
        if (module := path.partition("/")[0].removesuffix(".py")) in _CHECKERS and module in words:
            return bool(text) if name in (f"{module}.py", "__main__.py") else None
        if _BUILD_FILE.search(path):
            return [line.strip() for line in text.splitlines() if _BUILD_SWITCH.search(line)]
        if name.startswith("vite.config."):
            return _LAYOUT.sub("", text.partition("test:")[2])
        checkers = {"pytest", "tool:pytest", *words.intersection(_CHECKERS)}
        try:
            match name:
                case "conftest.py":
                    return _hooks(text)
                case "pyproject.toml":
                    return _pick(tomllib.loads(text).get("tool", {}), checkers)
                case "setup.cfg" | "tox.ini":
                    parser = configparser.ConfigParser(interpolation=None, strict=False)
                    parser.read_string(text)
                    return _pick({key: dict(parser[key]) for key in parser.sections()}, checkers)
                case "package.json":
                    package = json.loads(text or "{}")
                    run = {prefix + word for word in words for prefix in ("", "pre", "post")}
                    runners = _pick(package, {"jest", "mocha", "ava"})
                    return _pick(package.get("scripts", {}), run), runners
                case _:
                    return None
        except (ValueError, AttributeError, TypeError, RecursionError, configparser.Error):
            return text


def _pick(table: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key in keys}


def _hooks(conftest: str) -> object:
    """What acts on every test. Ordinary fixtures are test code like any other."""
    module = python(conftest)
    if module is None:
        return conftest

    def acts(node: ast.stmt) -> bool:
        targets = [getattr(target, "id", "") for target in getattr(node, "targets", ())]
        automatic = any("autouse" in ast.dump(d) for d in getattr(node, "decorator_list", ()))
        return automatic or any(map(_HOOK.fullmatch, [getattr(node, "name", ""), *targets]))

    acting = (node for node in ast.walk(module) if isinstance(node, ast.stmt) and acts(node))
    # A formatter may lay out a docstring anew.
    return [re.sub(r"\s|\\n", "", ast.dump(node)) for node in acting]
