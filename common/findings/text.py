"""Findings in what ruff, mypy, tsc, ESLint and clippy print, and in `path:line: message`."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from common.domain.mission.task import Finding

LONGEST_LINE = 2000

# a.py:3:1: message, a.ts(3,1): message, a.ts:3:1 - message
_ONE_LINE = re.compile(
    r"(\S.*?)(?::(\d{1,9}(?::\d{1,9}){0,3})(?::| -)|\((\d{1,9},\d{1,9})\):)\s*(\S.*)"
)
# Below its message, as rustc and ruff have it.
_ARROW = re.compile(r"\s*--> (.+?):(\d{1,9}:\d{1,9})")
# Below its file's name, as ESLint and ruff's `grouped` have it.
_INDENTED = re.compile(r"\s+(\d{1,9}:\d{1,9})\s+(?!info\b)(\S.*)")
_ASIDE = re.compile(r"(note|help|info)\b(\[\w+\])?:")
_SEVERITY = re.compile(r"(error|warning)\b:?\s*")
_CODE_FIRST = re.compile(r"\[?([A-Z]{1,5}\d{3,5}|invalid-syntax)\]?:?\s*(?:\[\*\] )?")
_NAME_LAST = re.compile(r"\s+(?:\[(?:Error/|Warning/)?([\w@/:-]+)\]|\s([\w@/-]+))$")
_LINT = re.compile(r"index\.html#(\w+)|`#\[(?:warn|deny|forbid)\(([\w:]+)\)\]`")


def read(text: str) -> Iterator[Finding]:
    """With paths as the tool wrote them. Other lines of these shapes give paths that are none."""
    lines = [line[:LONGEST_LINE].rstrip() for line in text.split("\n")]
    heading, lints = "", dict[str, str]()
    for number, line in enumerate(lines):
        if arrow := _ARROW.fullmatch(line):
            above = lines[number - 1]
            if number and not (_ASIDE.match(above) or above.startswith(" ")):
                finding = _finding(arrow[1], arrow[2], above)
                # rustc names a lint only the first time, and then repeats the start of its words.
                start = finding.message.partition(":")[0]
                lint = _lint_below(lines, number) or lints.get(start)
                if lint and finding.rule == "other":
                    lints[start] = lint
                    finding = replace(finding, rule=lint)
                yield finding
        elif indented := _INDENTED.fullmatch(line):
            yield _finding(heading, indented[1], indented[2])
        elif found := _ONE_LINE.fullmatch(line):
            if not _ASIDE.match(found[4]):
                yield _finding(found[1], found[2] or found[3], found[4])
        elif line and not line[0].isspace():
            heading = line.removesuffix(":")


def _finding(path: str, place: str, said: str) -> Finding:
    line, column, *_ = (*map(int, re.split("[:,]", place)), 0)
    said = said[severity.end() :] if (severity := _SEVERITY.match(said)) else said
    if code := _CODE_FIRST.match(said):
        return Finding(path, line, code[1], said[code.end() :], column)
    if name := _NAME_LAST.search(re.sub(" {3,}", "  ", said)):
        return Finding(path, line, name[1] or name[2], name.string[: name.start()], column)
    return Finding(path, line, "other", said, column)


def _lint_below(lines: list[str], number: int) -> str | None:
    for line in lines[number : number + 60]:
        if not line:
            break
        if found := _LINT.search(line):
            return found[2] or f"clippy::{found[1]}"
    return None
