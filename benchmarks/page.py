"""The figures as a table and as a plot."""

from html import escape
from pathlib import Path

from benchmarks.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
_OPEN, _CLOSE = "<!-- figures -->\n", "<!-- end of figures -->\n"
_ROW, _LABELS, _TARGET, _WIDTH = 26, 330, 300, 860


def table(figures: list[Figure]) -> str:
    rows = (
        f"| {f.work} | {f.measured} | {f.baseline} | {f.result} | {f.aim} | "
        f"{'yes' if f.share <= 1 else '**no**'} |\n"
        for f in figures
    )
    return (
        "| Work | Measured | Baseline | Result | Target | Met |\n"
        + "|---" * 6
        + "|\n"
        + "".join(rows)
    )


def plot(figures: list[Figure]) -> str:
    """A bar for each figure, as a share of what its target allows."""
    height, line = _ROW * len(figures) + 44, _LABELS + _TARGET
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>',
        f'<text x="{line}" y="20" text-anchor="middle">target (shorter is better)</text>',
    ]
    for number, figure in enumerate(figures):
        y, width = 34 + _ROW * number, _TARGET * min(figure.share, 1.3)
        colour = "#2f81f7" if figure.share <= 1 else "#d1242f"
        name = escape(figure.work.replace("`", ""))
        parts += [
            f'<text x="{_LABELS - 10}" y="{y + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{_LABELS}" y="{y}" width="{width:.0f}" height="18" fill="{colour}"/>',
            f'<text x="{_LABELS + max(width, _TARGET) + 10:.0f}" y="{y + 14}">'
            f"{escape(figure.result)} ({escape(figure.aim)})</text>",
        ]
    parts.append(f'<path d="M{line} 28V{height - 8}" stroke="#1f2328" stroke-dasharray="4 3"/>')
    return "\n".join([*parts, "</svg>\n"])


def publish(figures: list[Figure]) -> None:
    page = DOCS / "benchmarks.md"
    before, _, rest = page.read_text().partition(_OPEN)
    page.write_text(before + _OPEN + table(figures) + _CLOSE + rest.partition(_CLOSE)[2])
    (DOCS / "benchmarks.svg").write_text(plot(figures))
