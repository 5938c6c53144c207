"""Finds the errors that `!`, `|` and `;` keep out of a command's exit code.

`! rg old` exits with 0 where rg is not installed, and so does `pytest | tail`.
"""

import re
from collections.abc import Callable

from common.base.text import one_line, uncoloured

_NOT_STARTED = re.compile(
    r"^(?:/bin/sh: (?:(?:line )?\d+: )?|xargs: )([\w./+-]+): "
    r"(?:(?:command )?not found|No such file or directory|Permission denied)$",
    re.MULTILINE,
)
_BEFORE_A_PROGRAM = r"(^|[\n|;&(!{`]|\bdo\s|\bxargs(\s+-\S+)*\s)\s*(\w+=\S*\s+)*"
# The command has its own answer to a failure.
_HANDLES_FAILURE = re.compile(r"\|\||\bif\s")
_SEARCH = r"(git\s+grep|[ef]?grep|rg)\s"
_NEGATED_SEARCH = re.compile(rf"(^|[\s(;&])!\s+([^;&\n]*[\s|])?{_SEARCH}")
_SEARCH_ERROR = re.compile(
    r"^(?:[ef]?grep|rg): .*|^fatal: (?:command line|-e option|ambiguous argument|.*no such path).*",
    re.MULTILINE,
)
_HARMLESS = re.compile(r"warning|is a directory|binary file|permission denied|broken pipe", re.I)
_NO_SUCH_PATH = re.compile(r"^\w+: (.+?): .*[Nn]o such (?:file|path)|ambiguous argument '(.+?)'")


def missing_program(command: str, output: str) -> str | None:
    """The shell's complaint about a program that the command itself names."""
    if _HANDLES_FAILURE.search(command):
        return None
    for said in _NOT_STARTED.finditer(output):
        if re.search(rf"{_BEFORE_A_PROGRAM}{re.escape(said[1])}(?![\w./+-])", command):
            return one_line(said[0], 200)
    return None


def failed_search(command: str, output: str, existed: Callable[[str], bool]) -> str | None:
    """The complaint of a search that found nothing because it could not look.

    A path may be missing because a change has removed it, unless it never `existed`.
    """
    if not re.search(_SEARCH, command):
        return None
    for said in _SEARCH_ERROR.findall(uncoloured(output)):
        if absent := _NO_SUCH_PATH.search(said):
            top = (absent[1] or absent[2]).removeprefix("./").partition("/")[0]
            if re.fullmatch(r"\w[\w.-]*", top) and top in command and not existed(top):
                return one_line(said, 200)
        elif not _HARMLESS.search(said):
            return one_line(said, 200)
    return None


def lost_error(command: str, output: str, existed: Callable[[str], bool]) -> str | None:
    """Why the exit code 0 of this command shows nothing."""
    if said := missing_program(command, output):
        return said
    return failed_search(command, output, existed) if _NEGATED_SEARCH.search(command) else None
