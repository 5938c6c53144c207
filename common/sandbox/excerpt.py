"""Keeps the start and the end of output of any length."""

_HEAD = 100_000
_TAIL = 100_000


class Excerpt:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._seen = 0

    def add(self, chunk: bytes) -> None:
        self._seen += len(chunk)
        self._kept += chunk
        if len(self._kept) > _HEAD + _TAIL:
            del self._kept[_HEAD:-_TAIL]

    def text(self) -> str:
        kept = self._kept
        if left_out := self._seen - len(kept):
            marker = f"\n[... {left_out:,} bytes left out ...]\n".encode()
            kept = kept[:_HEAD] + marker + kept[_HEAD:]
        return kept.decode(errors="replace")
