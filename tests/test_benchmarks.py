"""The benchmarks work, at a size that measures nothing."""

from functools import partial

import pytest

from benchmarks import page
from benchmarks.figure import Figure
from benchmarks.gates import Case
from benchmarks.suites import misleading, silent


@pytest.mark.slow
@pytest.mark.parametrize(("suite", "judges"), [(misleading, 0), (silent, 2)])
def test_a_migration_finds_its_culprits_and_reports_its_runs(suite, judges):
    (figure,) = Case("work", partial(suite, changes=5, bad=1, seconds=0), 1, judges).measure()
    assert "gate runs: " in figure.measured


def test_publishing_some_figures_keeps_the_other_rows_and_their_bars(tmp_path, monkeypatch):
    def published():
        return [(tmp_path / f"benchmarks.{kind}").read_text() for kind in ("md", "svg")]

    (tmp_path / "benchmarks.md").write_text((page.DOCS / "benchmarks.md").read_text())
    monkeypatch.setattr(page, "DOCS", tmp_path)
    kept = Figure("kept", "9 s", "ideal", 82.5, 90, "%", at_least=True)
    old, new, added = (Figure(w, "1 s", "none", v, 2) for w, v in (("a", 3), ("a", 1), ("b", 1)))
    page.publish([new, kept, added], keep_others=False)
    expected = published()

    page.publish([old, kept], keep_others=False)
    page.publish([added, new], keep_others=True)

    assert published() == expected
    assert "| kept | 9 s | ideal | 82.5% | ≥ 90% | **no** |\n| b |" in expected[0]
