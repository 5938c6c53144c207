"""Keeps the start and the end of output of any length."""

KEPT_BYTES = 200_000


class Excerpt:
    def __init__(self, kept: int = KEPT_BYTES) -> None:
        self._half = kept // 2
        self._kept = bytearray()
        self._seen = 0

    def add(self, chunk: bytes) -> None:
        self._seen += len(chunk)
        self._kept += chunk
        # Trimming moves the whole end, so it waits until there is as much again to drop.
        if len(self._kept) > 3 * self._half:
            del self._kept[self._half : -self._half]

    def text(self) -> str:
        kept = self._kept
        if (left_out := self._seen - 2 * self._half) > 0:
            marker = f"\n[... {left_out:,} bytes left out ...]\n".encode()
            kept = kept[: self._half] + marker + kept[-self._half :]
        return kept.decode(errors="replace")
