"""Node's own runner, `node --test`. An id reads `test/a.test.js::suite > title`."""

import re
import shlex
import textwrap
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from common.domain.mission.task import FailedTest
from common.test_runners import tap
from common.test_runners.options import any_of, kept_options, literal
from common.test_runners.runner import Read, Results, Runner, RunnerContext, blocks

_FLAGS = r"--(test|test-only|test-force-exit|experimental-(?!loader)[\w-]+|no-[\w-]+|enable-[\w-]+)"
_DROPPED = r"--(test-(name-pattern|reporter.*|shard|coverage.*)|experimental-test-coverage)"
# No reporter of Node's own says which file a passing test is in.
_REPORTER = """\
export default async function* (events) {
  const names = [], lines = [];
  for await (const { type, data } of events) {
    if (type === "test:start") names.splice(data.nesting, Infinity, data.name);
    if (type === "test:pass" && data.file && !data.skip && !data.todo)
      lines.push(`passed: ${JSON.stringify([data.file, ...names.slice(0, data.nesting + 1)])}\\n`);
  }
  yield "\\n" + lines.join("");
}
"""
_TIME = r" \([\d.]+ms\)"


class Node(Runner):
    name = "node --test"
    program = r"(node|tsx)(?=( \S+)*? --test( |$))"
    files = r".*\.[cm]?[jt]sx?"
    signs = ("ok ", "✖")
    began = r"^TAP version"
    note = ("NIGHTCREW_REPORTER", "reporter.mjs", _REPORTER)

    def options(self, arguments: Sequence[str], read: Read) -> list[str]:
        return kept_options(arguments, flags=_FLAGS, dropped=_DROPPED)

    def select(
        self, options: Sequence[str], tests: Sequence[FailedTest], context: RunnerContext
    ) -> list[str]:
        paths = [test.id.partition("::")[2].split(" > ") for test in tests]
        # A subtest runs only if its parents match too, and a title may itself hold ` > `.
        names = any_of(
            literal(" > ".join(path[start:end]))
            for path in paths
            for start in range(len(path))
            for end in range(start + 1, len(path) + 1)
        )
        only = [f"--test-name-pattern=^(?:{names})$"] if names else []
        files = dict.fromkeys(context.argument(test.file) for test in tests)
        reporters = (
            f"--test-reporter={name} --test-reporter-destination=stdout"
            for name in ("tap", '"$NIGHTCREW_REPORTER"')
        )
        return [*options, *reporters, *map(shlex.quote, [*only, *files])]

    def read(self, output: str, context: RunnerContext) -> Results:
        results = tap.read(output, context)
        if not results.failures:
            results.include(_read_spec(output, context))
        for line in re.findall(r"^passed: (\[.*\])$", output, re.MULTILINE):
            with suppress(msgspec.DecodeError, ValueError):
                path, *names = msgspec.json.decode(line, type=list[str])
                results.passed.add(
                    f"{context.file(path.removeprefix('file://'))}::{' > '.join(names)}"
                )
        return results


def _read_spec(output: str, context: RunnerContext) -> Results:
    """The `spec` reporter's list of failures has files, and the tree above it has suites."""
    results = Results()
    tree, _, listed = output.partition("✖ failing tests:")
    parents: dict[int, str] = {}
    paths: dict[str, list[str]] = {}
    for indent, mark, title in re.findall(rf"(?m)^( *)([▶✖✔]) (.+?)(?:{_TIME})?$", tree):
        parents = {depth: name for depth, name in parents.items() if depth < len(indent)}
        if mark == "▶":
            parents[len(indent)] = title
        elif mark == "✖":
            paths.setdefault(title, []).append(" > ".join([*parents.values(), title]))
    heading = rf"^test at (.+):\d+:\d+\n[✖⚠] (.+?)(?:{_TIME})?( # .*)?$"
    for (path, title, todo), text in ((h.groups(), t) for h, t in blocks(heading, listed, r"\Z")):
        file = context.file(path)
        if title.endswith(path):
            # What the dying process printed is in the tree, above the file's own line.
            printed = re.split(r"(?m)^ *[▶✖✔] .*", tree.partition(f"✖ {title}")[0])[-1]
            results.fail(file, file, printed + text)
        elif not todo:
            name = paths[title].pop(0) if paths.get(title) else title
            results.fail(f"{file}::{name}", file, textwrap.dedent(text))
    return results
