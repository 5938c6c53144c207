"""Cuts a failed command's output down to what people and models need first: the failure."""

import re
from collections.abc import Sequence
from itertools import accumulate

from common.base.text import clip, one_line, uncoloured
from common.domain.mission.task import EVIDENCE_BYTES
from common.test_runners import Failure, RunnerContext, read_any

_FAILED = "Failed: "
_MORE = "Also failed: "
_REST = "The output ends:"
_ALONE = "With this change alone"
_BESIDE = re.compile(rf"\n\n({_ALONE} \(job \w+\):\n|{_ALONE} \(job \w+\), .*\Z)")
_PART = re.compile(rf"\n\n(?={_FAILED}|{_MORE}|{_REST}$)", re.MULTILINE)
_UNNAMED = re.compile(r"^\[\.\.\. and ([\d,]+) more \.\.\.\]$")
_WHAT_WENT_WRONG = re.compile(
    r"^(E  |[\w.]*(Error|Exception)\b|error: |panic: |thread .* panicked)", re.MULTILINE
)
_ERROR = re.compile(r"\b\w{0,80}(?:Error|Exception)\b")
_FILE = re.compile(r"(?<![\w-])[\w-]+\.[A-Za-z]\w*")
# With less room than this, a traceback says nothing.
_LEAST_BYTES = 400
_ENDING_LINES = 5


def evidence(output: str, failures: Sequence[Failure] | None = None) -> str:
    """The failing tests if the output names any, and otherwise its start and its end."""
    if failures is None:
        failures = list(read_any(output, RunnerContext()).failures.values())
    if not any(failure.text for failure in failures):
        names = f"{present(failures, EVIDENCE_BYTES // 3)}\n\n{_REST}\n" if failures else ""
        return names + clip(output, EVIDENCE_BYTES - len(names.encode()))
    ending = "\n".join(uncoloured(output).rstrip().rsplit("\n", _ENDING_LINES)[-_ENDING_LINES:])
    ending = f"\n\n{_REST}\n{clip(ending, _LEAST_BYTES)}"
    return present(failures, EVIDENCE_BYTES - len(ending.encode())) + ending


def present(failures: Sequence[Failure], limit: int = EVIDENCE_BYTES) -> str:
    """Each test's name and its own words, in about `limit` bytes."""
    parts = []
    for test, text in failures:
        where = f" ({test.file})" if test.file and test.file not in test.id else ""
        # No line of a test's own may pass for a heading when this is shortened again.
        parts.append((one_line(test.id + where, 300), _PART.sub("\n", text)))
    return _share(parts, [], 0, limit)


def error_in(text: str) -> str | None:
    """The kind of error that a test's failure ends with, such as `KeyError`."""
    return next(reversed(_ERROR.findall(text)), None)


def files_in(text: str) -> set[str]:
    """The names of the files that a failure mentions, and other words that look like one."""
    return set(_FILE.findall(text))


def whole_and_alone(whole: str, alone: str, job: str) -> str:
    """The failure of changes that may be coupled, and then that of one of them in `job`."""
    fits = len(whole) + len(alone) <= EVIDENCE_BYTES
    rest = f":\n{alone}" if fits else ", the gate fails in another way."
    return f"{whole.rstrip()}\n\n{_ALONE} (job {job}){rest}".lstrip()


def foremost(shown: str) -> str:
    """Evidence without what `whole_and_alone` has put second."""
    return _BESIDE.split(shown, maxsplit=1)[0]


def failing_in(shown: str) -> list[str]:
    """The tests whose own words a piece of evidence has."""
    parts = _PART.split(foremost(shown)) if shown.startswith(_FAILED) else []
    headings = (part.partition("\n")[0] for part in parts)
    return [heading.removeprefix(_FAILED) for heading in headings if heading.startswith(_FAILED)]


def shorten(shown: str, limit: int) -> str:
    """Evidence in less room, with the failure still first and every count still true."""
    if len(shown.encode(errors="replace")) <= limit:
        return shown
    if beside := _BESIDE.search(shown):
        whole, alone = shown[: beside.start()], shown[beside.end() :]
        room = limit // 3
        second = beside[0] + shorten(alone, room) if room >= _LEAST_BYTES else ""
        return shorten(whole, limit - len(second.encode(errors="replace"))) + second
    if not shown.startswith(_FAILED):
        return clip(shown, limit)
    parts: list[tuple[str, str]] = []
    names: list[str] = []
    unnamed, rest = 0, ""
    for part in _PART.split(shown):
        heading, _, text = part.partition("\n")
        if heading.startswith(_FAILED):
            parts.append((heading.removeprefix(_FAILED), text))
        elif heading.startswith(_MORE):
            names = text.split("\n")
            if counted := _UNNAMED.match(names[-1]):
                names, unnamed = names[:-1], int(counted[1].replace(",", ""))
        else:
            rest += text
    if rest and not any(text for _, text in parts):
        listed = _share(parts, names, unnamed, limit // 3)
        return f"{listed}\n\n{_REST}\n{clip(rest, limit - len(listed.encode()))}"
    return _share(parts, names, unnamed, limit)


def _share(parts: list[tuple[str, str]], names: list[str], unnamed: int, limit: int) -> str:
    """As many tests as have room to say something, in equal shares, and the names of the rest."""

    def size(text: str) -> int:
        return len(text.encode(errors="replace"))

    def fitting(costs: list[int], room: int) -> int:
        return sum(total <= room for total in accumulate(costs))

    headings = [size(f"{_FAILED}{name}\n\n\n") for name, _ in parts]
    least = [
        h + min(size(text), _LEAST_BYTES) for h, (_, text) in zip(headings, parts, strict=True)
    ]
    everyone = not names and sum(least) <= limit
    shown = len(parts) if everyone else max(1, fitting(least, limit * 2 // 3))
    names = [name for name, _ in parts[shown:]] + names
    listed = fitting([size(name) + 1 for name in names], limit - sum(least[:shown]) - 60)
    more = ""
    if names or unnamed:
        left = len(names) - listed + unnamed
        lines = names[:listed] + ([f"[... and {left:,} more ...]"] if left else [])
        more = "\n".join([f"\n\n{_MORE}{len(names) + unnamed:,}", *lines])

    room = limit - size(more) - sum(headings[:shown])
    texts: dict[int, str] = {}
    # What a short text does not need goes to the longer ones.
    for index in sorted(range(min(shown, len(parts))), key=lambda index: size(parts[index][1])):
        texts[index] = _cut(parts[index][1], max(room // (shown - len(texts)), 100))
        room -= size(texts[index])
    return "\n\n".join(f"{_FAILED}{parts[n][0]}\n{texts[n]}".rstrip() for n in sorted(texts)) + more


def _cut(text: str, limit: int) -> str:
    """Around the line that says what went wrong, which captured output may follow at length."""
    if len(text.encode(errors="replace")) <= limit:
        return text
    said = _WHAT_WENT_WRONG.search(text)
    start = said.start() if said else 0
    if len(text[:start].encode(errors="replace")) < limit // 4:
        return clip(text, limit - 40, head=2 / 3)
    before = clip(text[: start - 1], limit // 4, head=0)
    return f"{before.lstrip()}\n{clip(text[start:], max(limit * 3 // 4 - 80, 60), head=2 / 3)}"
