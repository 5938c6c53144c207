"""Finds the test runners in a gate's command, behind launchers and package.json scripts."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from common.domain.mission.task import FailedTest
from common.test_runners import RUNNERS
from common.test_runners.runner import Read, Runner, RunnerContext

_TOKEN = re.compile(
    r"""(?:[ \t]|\\\n|2>&1|\#.*)+|(?P<end>&&\s*|[;\n])"""
    r"|(?P<redirect>\|\|?|\d?(?:>>|>&|[<>]))"
    r"""|(?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\$\([^()]*\)|[^\s;&|<>()'"\\`])+)"""
    r"|(?P<other>.)"
)
_KEYWORDS = {"if", "for", "while", "until", "case", "{", "!", "pushd"}
_ASSIGNMENT = r"\w+=\S*"
_VALUED = (
    r"(--(with|with-\w+|extra|group|python|env-file|package|source|rcfile|import|require)|-[pWXr])"
)
# Programs that run the rest of their command line in the same folder.
_LAUNCHER = re.compile(
    rf"(?:{_ASSIGNMENT}|(?:(?:uv|poetry|pdm|pipenv|coverage) run|(?:pnpm|yarn)(?: exec| run)?|npx"
    r"|npm exec(?=.* -- )|uvx|env|cross-env|exec|time|xvfb-run|timeout \w+|node|python[\d.]*)"
    rf"(?: {_VALUED} \S+| (?!--(?:dir|filter|recursive|workspace|cwd|prefix)|-[Cc] )-\S+)*) "
)
_COVERAGE = re.compile(r"(?:npx )?(?:c8|nyc)(?: -\S+(?: [\d.]+| text| lcov)?)* ")
_SCRIPT = re.compile(
    r"(npm|pnpm|yarn)(?: -s| --silent)?(?: run| run-script)?(?: -s| --silent)? (\w\S*) "
)
# Steps that only look at the code. Their failure would pass for a test's.
_LINTER = re.compile(
    r"(ruff|flake8|pylint|mypy|pyright|black|isort|bandit|lint-imports|pre-commit|eslint|prettier"
    r"|biome|oxlint|stylelint|standard|xo|shellcheck|golangci-lint|staticcheck|gofmt|go vet"
    r"|cargo (clippy|fmt|check)|tsc( \S+)* --noEmit"
    r"|((npm run|make) )?(lint|typecheck|type-check|format|fmt)(:\S+)?) "
)
_DEEPEST_SCRIPT = 8


class Invocation(NamedTuple):
    runner: Runner
    # From the repository's root.
    folder: str
    # The steps that come first, and the words that start the runner.
    start: str
    options: tuple[str, ...]

    def command(self, tests: Sequence[FailedTest]) -> str:
        selection = self.runner.select(self.options, tests, RunnerContext(folder=self.folder))
        return " ".join([self.start, *selection])

    def runs(self, test: FailedTest) -> bool:
        inside = not (self.folder and test.file) or f"{test.file}/".startswith(f"{self.folder}/")
        return inside and bool(re.fullmatch(self.runner.files, test.file))


class _Package(msgspec.Struct):
    scripts: dict[str, str] = {}


class _Unclear(Exception):
    """What the shell would do cannot be told without running it."""


def invocations(gate: str, read: Read) -> list[Invocation]:
    """In the gate's order. Empty if it has no known runner, or cannot be understood."""
    try:
        return _search(gate, read, "", "", 0)
    except (_Unclear, ValueError, msgspec.DecodeError):
        return []


def _search(command: str, read: Read, folder: str, before: str, depth: int) -> list[Invocation]:
    if depth > _DEEPEST_SCRIPT:
        raise _Unclear
    found: list[Invocation] = []
    for words, end in _steps(command):
        if words[0] == "cd":
            folder = _entered(folder, words)
        elif inner := _in_step(words, read, folder, before, depth):
            found += inner
            continue
        elif any(_LINTER.match(_line(words[start:])) for start in _starts(words)):
            continue
        before += f"{' '.join(words)}{end}"
    return found


def _in_step(
    words: list[str], read: Read, folder: str, before: str, depth: int
) -> list[Invocation]:
    def read_here(name: str) -> str:
        return read(os.path.join(folder, name))

    for start in _starts(words):
        lead, line = words[:start], _line(words[start:])
        if coverage := _COVERAGE.match(line):
            rest = words[start + coverage[0].count(" ") :]
            return _in_step([*lead, *rest], read, folder, before, depth)
        assigned = [word for word in lead if re.match(_ASSIGNMENT, word)]
        exported = before + "".join(f"export {word} && " for word in assigned)
        only_assigns = set(lead) <= {*assigned, "env", "cross-env"}
        if only_assigns and re.fullmatch(r"sh -e?c \S+ ", line):
            return _search(shlex.split(words[-1])[0], read, folder, exported, depth + 1)
        if only_assigns and (call := _SCRIPT.match(line)):
            scripts = msgspec.json.decode(read_here("package.json") or "{}", type=_Package).scripts
            name = "test" if call[2] == "t" else call[2]
            if name in scripts:
                extra = words[start + call[0].count(" ") :]
                script = _script(call[1], scripts, name, extra)
                path = f'export PATH="{_programs(folder)}:$PATH" && '
                return _search(script, read, folder, exported + path, depth + 1)
        for runner in RUNNERS:
            if program := re.match(f"(?:{runner.program}) ", line):
                own = start + program[0].count(" ")
                options = runner.options(words[own:], read_here)
                if options is None or any(re.match(r"\||\d?[<>]", word) for word in words):
                    raise _Unclear
                return [Invocation(runner, folder, before + " ".join(words[:own]), tuple(options))]
    return []


def _script(manager: str, scripts: dict[str, str], name: str, extra: list[str]) -> str:
    """What the package manager would run, which is quicker without it."""
    own = extra[: extra.index("--")] if "--" in extra else extra
    if any(re.match(r"--(workspace|prefix|filter|recursive|dir|cwd)|-w", word) for word in own):
        raise _Unclear
    passed_on = extra[len(own) :] if manager == "npm" else extra
    script = " ".join([scripts[name], *(word for word in passed_on if word != "--")])
    if manager == "yarn":
        # Under Plug'n'Play, only Yarn can find a package's program.
        script = re.sub(r"(^|&& *)(?=(jest|vitest)\b)", r"\1yarn run ", script)
    return " && ".join(filter(None, (scripts.get(f"pre{name}"), script)))


def _programs(folder: str) -> str:
    levels = len(folder.split("/")) if folder else 0
    return ":".join(f"$PWD/{'../' * up}node_modules/.bin" for up in range(levels + 1))


def _steps(command: str) -> list[tuple[list[str], str]]:
    """Each step's words, still quoted, and what joins it to the next."""
    steps: list[tuple[list[str], str]] = []
    words: list[str] = []
    for token in _TOKEN.finditer(f"{command}\n"):
        if token["other"] or (not words and token["word"] in _KEYWORDS):
            raise _Unclear
        if token["end"] and words:
            steps.append((words, " && " if "&" in token["end"] else "; "))
            words = []
        elif word := token["word"] or token["redirect"]:
            words.append(word)
    return steps


def _entered(folder: str, words: list[str]) -> str:
    if len(words) != 2 or re.search(r"[$~*]|^-", words[1]):
        raise _Unclear
    entered = os.path.normpath(os.path.join(folder, shlex.split(words[1])[0]))
    if entered.startswith(("/", "..")):
        raise _Unclear
    return "" if entered == "." else entered


def _line(words: Sequence[str]) -> str:
    """The words for patterns to match: a space after each, none within, and a bare program."""
    flat = [re.sub(r"\s", "_", word) for word in words]
    if flat and not re.match(_ASSIGNMENT, flat[0]):
        flat[0] = flat[0].strip("'\"").rpartition("/")[2]
    return "".join(f"{word} " for word in flat)


def _starts(words: Sequence[str]) -> list[int]:
    """Where a program may be named: first, and after each launcher."""
    starts = [0]
    while launcher := _LAUNCHER.match(_line(words[starts[-1] :])):
        starts.append(starts[-1] + launcher[0].count(" "))
    return starts
