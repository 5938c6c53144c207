"""The Test Anything Protocol. An id is the description, after the file if a failure names one."""

import re
import textwrap

from common.test_runners.runner import Results, RunnerContext, blocks

_POINT = r"^( *)(?:# Subtest: (.*)|(not )?ok (\d+)(?: -)?(?: (.*))?)$"
_DIRECTIVE = re.compile(r"(?:^| )# (?:skip|todo)", re.IGNORECASE)
_LOCATION = re.compile(r"^ *location: ['\"](?:file://)?(.+):\d+:\d+['\"]$", re.MULTILINE)
_BOOKKEEPING = re.compile(r"^ *(---|\.\.\.|(duration_ms|type|failureType): .*)\n", re.MULTILINE)


def read(output: str, context: RunnerContext) -> Results:
    results = Results()
    parents: dict[int, str] = {}
    previous = 0
    for point, text in blocks(_POINT, output, r"^ *\d+\.\.\d+$|^(?<=  \.\.\.\n)"):
        depth = len(point[1])
        parents = {indent: name for indent, name in parents.items() if indent < depth}
        if point[2] is not None:
            parents[depth] = _unescaped(point[2])
            continue
        before, previous = output[previous : point.start()], point.end() + len(text)
        description, *directive = _DIRECTIVE.split(point[5] or "", 1)
        name = " > ".join([*parents.values(), _unescaped(description) or point[4]])
        if directive:
            results.absent.add(name)
        elif not point[3]:
            results.passed.add(name)
        elif not re.search(r"failureType: '(subtestsFailed|cancelledByParent)'", text) or (
            "cancelledByParent" in text and not parents
        ):
            location = _LOCATION.search(text)
            file = context.file(location[1]) if location else ""
            text = textwrap.dedent(_BOOKKEEPING.sub("", text))
            if location and "exitCode: " in text and location[1].endswith(name):
                # The file's process died, and what it printed came first, as comments.
                results.fail(file, file, "\n".join(re.findall(r"(?m)^# (.*)", before)) + text)
            else:
                results.fail(f"{file}::{name}" if file else name, file, text)
    return results


def _unescaped(description: str) -> str:
    return re.sub(r"\\([\\#])", r"\1", description)
