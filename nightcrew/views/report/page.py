"""The report as one HTML file, which loads nothing and runs no script."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files

from common.base.text import printable
from nightcrew.views.report.facts import Report
from nightcrew.views.report.outline import Block, Code, Folded, Heading, Items, Table, outline

ROWS = 10_000

_CODE = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")


def page(report: Report, more: Sequence[Block] = ()) -> str:
    return html_document(report.run, report.status, [*outline(report, ROWS), *more])


def html_document(run: str, status: str, blocks: Iterable[Block]) -> str:
    style = (files("nightcrew.views.report") / "page.css").read_text(encoding="utf-8")
    body = "\n".join(map(_render, blocks))
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>{_text(run)}: morning report</title>\n<style>\n{style}</style>\n"
        f'<body class="{status}">\n{body}\n</body>\n</html>'
    )


def _render(block: Block) -> str:
    match block:
        case Heading(text, level):
            return _tag(f"h{level}", text)
        case Items(lines):
            return f"<ul>{''.join(_prose('li', line) for line in lines)}</ul>"
        case Table(heads, rows):
            cells = [[_tag("th", h) for h in heads], *([_tag("td", c) for c in r] for r in rows)]
            lines = [f"<tr>{''.join(row)}</tr>\n" for row in cells]
            return f'<div class="table"><table>\n{"".join(lines)}</table></div>'
        case Code(text, is_diff):
            whole = text.rstrip().split("\n")
            shown = _diff(whole) if is_diff else map(_text, whole)
            return "<pre>" + "\n".join(shown) + "</pre>"
        case Folded(label, inner):
            return f"<details>{_tag('summary', label)}{_render(inner)}</details>"
        case str():
            return _prose("p", block)


def _diff(lines: list[str]) -> Iterator[str]:
    """A file's header also has lines that begin with - and +, but only before its first hunk."""
    in_header = False
    for line in lines:
        in_header = line.startswith("diff ") or (in_header and not line.startswith(("@@", "[...")))
        name = None if in_header else {"+": "ins", "-": "del"}.get(line[:1])
        yield _tag(name, line) if name else _text(line)


def _prose(name: str, text: str) -> str:
    marked = _CODE.sub(r"<code>\1</code>", _text(text))
    return f"<{name}>{marked}</{name}>"


def _tag(name: str, text: str) -> str:
    return f"<{name}>{_text(text)}</{name}>"


def _text(text: str) -> str:
    """In ASCII, so that the file is right whatever encoding it was redirected in."""
    return html.escape(printable(text)).encode("ascii", "xmlcharrefreplace").decode()
