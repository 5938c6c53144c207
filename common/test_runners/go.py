"""`go test`. An id reads `example.com/module/package::TestA/subtest`."""

import os
import re
import shlex
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from common.domain.mission.task import FailedTest
from common.test_runners.options import any_of, kept_options, literal
from common.test_runners.runner import Read, Results, Runner, RunnerContext, blocks

_FLAGS = r"--?(v|x|a|race|msan|asan|short|cover|failfast|json|trimpath|benchmem|fullpath)"
_DROPPED = r"--?(v|run|skip|failfast|json|cover\w*|bench\w*)"
_PACKAGE = re.compile(r"^(ok  |FAIL)\t(\S+)(.*)$", re.MULTILINE)
_MARK = r"^ *(?:--- (FAIL|PASS|SKIP):|=== (?:RUN|CONT|NAME|PAUSE)) +(\S+).*$"


class _Event(msgspec.Struct, rename="pascal"):
    package: str = ""
    output: str = ""


class Go(Runner):
    name = "go test"
    program = "go test"
    files = r".*\.go|(.*/)?[^.]*|\."
    signs = ("FAIL\t", "ok  \t", '{"Time')
    began = r"^=== RUN "

    def options(self, arguments: Sequence[str], read: Read) -> list[str] | None:
        if any(word.endswith(".go") or word == "-C" for word in arguments):
            return None
        own = arguments.index("-args") if "-args" in arguments else len(arguments)
        return [*kept_options(arguments[:own], flags=_FLAGS, dropped=_DROPPED), *arguments[own:]]

    def select(
        self, options: Sequence[str], tests: Sequence[FailedTest], context: RunnerContext
    ) -> list[str]:
        ids = [test.id.partition("::") for test in tests]
        names = any_of(literal(name.partition("/")[0]) for _, _, name in ids)
        only = [f"-run=^({names})$"] if names else []
        packages = dict.fromkeys(package for package, _, _ in ids if not package.startswith("-"))
        # Any -count turns the cache of results off, and a later one of the gate's own wins.
        return [*map(shlex.quote, [*packages, *only]), "-v", "-count=1", *options]

    def read(self, output: str, context: RunnerContext) -> Results:
        output, results, start = _without_json(output), Results(), 0
        for ending in _PACKAGE.finditer(output):
            section, start, package = output[start : ending.start()], ending.end(), ending[2]
            folder = _folder(package, context)
            texts, verdicts = defaultdict[str, str](str), dict[str, str]()
            for mark, text in blocks(_MARK, section, r"^(FAIL|PASS)$"):
                texts[mark[2]] += text.rstrip()
                if mark[1] and verdicts.get(mark[2]) != "FAIL":
                    verdicts[mark[2]] = mark[1]
            failed = [name for name, verdict in verdicts.items() if verdict == "FAIL"]
            parents = {name[:n] for name in failed for n, char in enumerate(name) if char == "/"}
            for name, verdict in verdicts.items():
                if verdict != "FAIL":
                    (results.passed if verdict == "PASS" else results.absent).add(
                        f"{package}::{name}"
                    )
                elif name not in parents:
                    file = _file(name, folder, context)
                    results.fail(f"{package}::{name}", file, textwrap.dedent(texts[name]))
            if ending[1] == "FAIL" and not failed:
                if "failed]" in ending[3]:
                    built = list(blocks(r"^# (\S+).*$", output, r"^(FAIL|ok  |\?   |---|===)"))
                    own = [text for heading, text in built if heading[1] == package]
                    section = "".join(own or [text for _, text in built])
                results.fail(package, folder, section)
        return results


def _without_json(output: str) -> str:
    """What `-json` would have printed without it, with each package's lines together."""
    printed = defaultdict[str, list[str]](list)
    for line in re.findall(r'^\{"(?:Time|ImportPath)".*', output, re.MULTILINE):
        with suppress(msgspec.DecodeError):
            event = msgspec.json.decode(line, type=_Event)
            printed[event.package].append(event.output)
    return "".join(text for texts in printed.values() for text in texts) or output


def _folder(package: str, context: RunnerContext) -> str:
    """An import path ends with the package's folder, unless that is the module's own."""
    parts = package.split("/")
    endings = (context.file("/".join(parts[start:]) or ".") for start in range(1, len(parts) + 1))
    return next(filter(context.has, endings), "")


def _file(test: str, folder: str, context: RunnerContext) -> str:
    declaration = f"func {test.partition('/')[0]}(".encode()
    for path in (
        sorted((context.root / folder).glob("*_test.go")) if context.root and folder else ()
    ):
        if path.is_file() and not path.is_symlink() and declaration in path.read_bytes():
            return os.path.normpath(f"{folder}/{path.name}")
    return ""
