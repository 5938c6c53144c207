"""The book's fold at one of its lines, so that a server need not read from the top.

It is a cache. One that cannot be read, or is of another book, is ignored.
"""

from collections import Counter

import msgspec
from msgspec import Struct

from nightcrew.runs.schedules.schedule_state import (
    Armed,
    Book,
    Charge,
    Draw,
    Outcome,
    Page,
    Settled,
    Window,
)


class _Page(Struct, forbid_unknown_fields=True):
    windows: list[Window]
    open: list[str]
    armed: dict[str, Armed]
    digests: set[str]
    last_end: float
    untold: dict[str, Settled]
    outcomes: dict[Outcome, int]
    latest: Settled | None
    last_well: float
    retired: int
    retired_end: float


class Bookmark(Struct, forbid_unknown_fields=True):
    """No field has a default, so one that other code wrote does not decode."""

    # The position before the last line that is folded, and that line.
    before: int
    line: bytes
    pages: dict[str, _Page]
    past: dict[str, list[Charge]]
    draws: dict[str, Draw]

    def book(self) -> Book:
        book = Book()
        for name, kept in self.pages.items():
            windows = {window.key: window for window in kept.windows}
            fields = msgspec.structs.asdict(kept)
            fields.update(windows=windows, open={key: windows[key] for key in kept.open})
            fields.update(outcomes=Counter(kept.outcomes))
            book.pages[name] = Page(**fields)
        book.past.update(self.past)
        book.draws = self.draws
        return book


def encode(book: Book, before: int, line: bytes) -> bytes:
    pages = {name: _flat(page) for name, page in book.pages.items()}
    return msgspec.json.encode(Bookmark(before, line, pages, book.past, book.draws))


def decode(data: bytes) -> Bookmark | None:
    try:
        return msgspec.json.decode(data, type=Bookmark)
    except (msgspec.DecodeError, UnicodeError):
        return None


def _flat(page: Page) -> _Page:
    fields = {name: getattr(page, name) for name in _Page.__struct_fields__}
    fields.update(windows=[*page.windows.values()], open=[*page.open])
    return _Page(**fields)
