"""Prefix caching by each provider's published rules. Entries never expire."""

import hashlib
from dataclasses import dataclass

from tests.loopback.exchange import BYTES_PER_TOKEN, Part, Served
from tests.loopback.exchange import digest as digest_of
from tests.loopback.script import Wire

_LOOKBACK_BLOCKS = 20
_CHUNK_TOKENS = 128


@dataclass(frozen=True)
class Lookup:
    read: int
    written: int
    # To be stored when the reply starts: requests that overlap in time all miss.
    entries: list[bytes]


def look_up(wire: Wire, model: Served, stored: set[bytes], parts: list[Part]) -> Lookup:
    marked = wire == "anthropic" or model.vendor == "openrouter"
    return (at_breakpoints if marked else automatic)(stored, parts, model.cache_minimum)


def at_breakpoints(stored: set[bytes], parts: list[Part], minimum: int) -> Lookup:
    """Anthropic writes only at a breakpoint, and reads at one or shortly before it."""
    digest, tokens = hashlib.sha256(), 0
    prefixes = []
    for part in parts:
        digest.update(repr((part.kind, part.label, part.text)).encode())
        tokens += part.tokens
        prefixes.append((digest.digest(), tokens))
    marks = [i for i, part in enumerate(parts) if part.breakpoint and prefixes[i][1] >= minimum]
    looked_at = (p for i in marks for p in prefixes[max(i + 1 - _LOOKBACK_BLOCKS, 0) : i + 1])
    read = max((length for key, length in looked_at if key in stored), default=0)
    written = prefixes[marks[-1]][1] - read if marks else 0
    return Lookup(read, written, [prefixes[i][0] for i in marks])


def automatic(stored: set[bytes], parts: list[Part], minimum: int) -> Lookup:
    """OpenAI matches the longest prefix in steps of 128 tokens, and charges nothing to write."""
    stream = b"".join(
        f"{part.kind} {digest_of([part]) if part.kind == 'image' else part.text}".encode().ljust(
            part.tokens * BYTES_PER_TOKEN
        )
        for part in parts
    )
    size = _CHUNK_TOKENS * BYTES_PER_TOKEN
    digest = hashlib.sha256()
    entries = []
    for end in range(size, len(stream) + 1, size):
        digest.update(stream[end - size : end])
        entries.append(digest.digest())
    read = sum(entry in stored for entry in entries) * _CHUNK_TOKENS
    return Lookup(read if read >= minimum else 0, 0, entries)
