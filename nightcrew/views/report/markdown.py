"""The report as Markdown."""

import html
from collections.abc import Callable, Sequence

from common.agent.prompt import fenced, joined
from common.base.text import one_line, printable
from nightcrew.views.report.facts import Report
from nightcrew.views.report.outline import Block, Code, Folded, Heading, Items, Table, outline
from nightcrew.views.text.markup import escaped, table

ROWS = 100


def markdown(report: Report, more: Sequence[Block] = ()) -> str:
    return joined(*map(render, [*outline(report, ROWS), *more]))


def render(block: Block, words: Callable[[str], str] = str) -> str:
    """`words` is applied to all text outside code blocks, before it is escaped."""
    match block:
        case Heading(text, level):
            return f"{'#' * level} {escaped(words(text))}"
        case Items(lines):
            return "\n".join(f"- {escaped(words(line))}" for line in lines)
        case Table(heads, rows):
            return table(heads, ([*map(words, row)] for row in rows))
        case Code(text):
            return fenced(printable(text))
        case Folded(label, inner):
            summary = f"<details><summary>{html.escape(one_line(words(label)))}</summary>"
            return joined(summary, render(inner, words), "</details>")
        case str():
            return escaped(words(block))
