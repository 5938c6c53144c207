"""The report as one HTML file, which loads nothing and runs no script."""

import html
from importlib.resources import files

from common.text import printable
from nightcrew.report.facts import Report
from nightcrew.report.outline import Block, Code, Folded, Heading, Items, Table, outline

ROWS = 10_000


def page(report: Report) -> str:
    style = (files("nightcrew.report") / "page.css").read_text(encoding="utf-8")
    body = "\n".join(map(_render, outline(report, ROWS)))
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>{_text(report.run)}: morning report</title>\n<style>\n{style}</style>\n"
        f'<body class="{report.status}">\n{body}\n</body>\n</html>'
    )


def _render(block: Block) -> str:
    match block:
        case Heading(text, level):
            return _tag(f"h{level}", text)
        case Items(lines):
            return f"<ul>{''.join(_tag('li', line) for line in lines)}</ul>"
        case Table(heads, rows):
            cells = [[_tag("th", h) for h in heads], *([_tag("td", c) for c in r] for r in rows)]
            lines = [f"<tr>{''.join(row)}</tr>\n" for row in cells]
            return f'<div class="table"><table>\n{"".join(lines)}</table></div>'
        case Code(text, is_diff):
            shown = map(_diff_line if is_diff else _text, text.rstrip().split("\n"))
            return "<pre>" + "\n".join(shown) + "</pre>"
        case Folded(label, inner):
            return f"<details>{_tag('summary', label)}{_render(inner)}</details>"
        case str():
            return _tag("p", block)


def _diff_line(line: str) -> str:
    name = {"+": "ins", "-": "del"}.get(line[:1])
    return _tag(name, line) if name else _text(line)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{_text(text)}</{name}>"


def _text(text: str) -> str:
    """In ASCII, so that the file is right whatever encoding it was redirected in."""
    return html.escape(printable(text)).encode("ascii", "xmlcharrefreplace").decode()
