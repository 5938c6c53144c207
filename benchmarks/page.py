"""The figures as a table and as a plot."""

import re
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import NamedTuple, Self

from benchmarks.figure import Figure

DOCS = Path(__file__).parent.parent / "docs/internals"
_OPEN, _CLOSE = "<!-- figures -->\n", "<!-- end of figures -->\n"
_ROW, _LABELS, _TARGET, _WIDTH = 26, 370, 300, 900
_NUMBER = re.compile(r"-?[\d.]+(?:e[+-]\d+)?")


class Row(NamedTuple):
    """A figure as the page has it. The page is the only record of earlier measurements."""

    work: str
    measured: str
    baseline: str
    result: str
    aim: str
    met: str

    @classmethod
    def of(cls, f: Figure) -> Self:
        return cls(f.work, f.measured, f.baseline, f.result, f.aim, "yes" if f.met else "**no**")

    @property
    def share(self) -> float:
        """How much of its allowance the figure uses."""
        value, target = (float(_NUMBER.findall(cell)[0]) for cell in (self.result, self.aim))
        return target / value if self.aim.startswith("≥") else value / target


def table(rows: Iterable[Row]) -> str:
    heading = "| Work | Measured | Baseline | Result | Target | Met |\n" + "|---" * 6 + "|\n"
    return heading + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def plot(rows: list[Row]) -> str:
    """A bar for each figure, as a share of what its target allows."""
    height, line = _ROW * len(rows) + 44, _LABELS + _TARGET
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>',
        f'<text x="{line}" y="20" text-anchor="middle">target (shorter is better)</text>',
    ]
    for number, row in enumerate(rows):
        y, width = 34 + _ROW * number, _TARGET * min(row.share, 1.3)
        colour = "#2f81f7" if row.met == "yes" else "#d1242f"
        name = escape(row.work.replace("`", ""))
        parts += [
            f'<text x="{_LABELS - 10}" y="{y + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{_LABELS}" y="{y}" width="{width:.0f}" height="18" fill="{colour}"/>',
            f'<text x="{_LABELS + max(width, _TARGET) + 10:.0f}" y="{y + 14}">'
            f"{escape(row.result)} ({escape(row.aim)})</text>",
        ]
    parts.append(f'<path d="M{line} 28V{height - 8}" stroke="#1f2328" stroke-dasharray="4 3"/>')
    return "\n".join([*parts, "</svg>\n"])


def publish(figures: list[Figure], *, keep_others: bool) -> None:
    """With `keep_others`, a figure takes the place of the row for the same work, or comes last."""
    page = DOCS / "benchmarks.md"
    before, _, rest = page.read_text().partition(_OPEN)
    shown, _, after = rest.partition(_CLOSE)
    kept = [Row(*line[2:-2].split(" | ")) for line in shown.splitlines()[2:]] if keep_others else []
    rows = list({row.work: row for row in (*kept, *map(Row.of, figures))}.values())
    page.write_text(before + _OPEN + table(rows) + _CLOSE + after)
    (DOCS / "benchmarks.svg").write_text(plot(rows))
