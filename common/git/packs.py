"""Writes the pack of one small commit without a process, as gitformat-pack(5) lays it out."""

import hashlib
import struct
from collections.abc import Iterator

from common.git.objects import FOLDER, SUBMODULE, Objects, deflate
from common.git.plain import MOST_BYTES, MOST_FILES

_COMMIT, _TREE, _BLOB, _DELTA = 1, 2, 3, 7
_LONGEST_INSERT = 127

# An object's kind, its name, and the name of the object that it replaces.
_New = tuple[int, bytes, bytes | None]


def small_pack(objects: Objects, commit: str, parent: str) -> bytes | None:
    """What someone who has `parent` needs for its child. None if git should make the pack."""
    text = objects.read(bytes.fromhex(commit))
    if text[46:94] != f"parent {parent}\n".encode() or text[94:101] == b"parent ":
        return None
    records, size = {b"": _record(_COMMIT, text)}, 0
    for kind, sha, old in _new(objects, objects.tree_of(commit), objects.tree_of(parent)):
        data = objects.read(sha)
        size += len(data)
        if len(records) > MOST_FILES or size > MOST_BYTES:
            return None
        delta = _delta(objects.read(old), data) if old else data
        shorter = old and len(delta) < len(data)
        records[sha] = _record(_DELTA, delta, old or b"") if shorter else _record(kind, data)
    pack = struct.pack(">4sII", b"PACK", 2, len(records)) + b"".join(records.values())
    return pack + hashlib.sha1(pack).digest()


def _new(objects: Objects, tree: bytes, old: bytes | None) -> Iterator[_New]:
    yield _TREE, tree, old
    before = objects.tree(old) if old else {}
    for name, entry in objects.tree(tree).items():
        was = before.get(name)
        if was and was.sha == entry.sha:
            continue
        if entry.mode == FOLDER:
            yield from _new(objects, entry.sha, was.sha if was and was.mode == FOLDER else None)
        elif entry.mode != SUBMODULE:
            yield (
                _BLOB,
                entry.sha,
                was.sha if was and was.mode not in (FOLDER, SUBMODULE) else None,
            )


def _record(kind: int, data: bytes, base: bytes = b"") -> bytes:
    size = len(data)
    first = kind << 4 | size & 15
    head = bytes([first | 128]) + _number(size >> 4) if size > 15 else bytes([first])
    return head + base + deflate(data)


def _delta(old: bytes, new: bytes) -> bytes:
    """Copy what the two share at each end, and spell out what lies between."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    middle = new[head : len(new) - tail]
    pieces = (middle[at : at + _LONGEST_INSERT] for at in range(0, len(middle), _LONGEST_INSERT))
    inserts = b"".join(bytes([len(piece)]) + piece for piece in pieces)
    return (
        _number(len(old))
        + _number(len(new))
        + _copy(0, head)
        + inserts
        + _copy(len(old) - tail, tail)
    )


def _shared(one: bytes, other: bytes) -> int:
    """The length of the common beginning."""
    length = min(len(one), len(other))
    difference = int.from_bytes(one[:length]) ^ int.from_bytes(other[:length])
    return length - (difference.bit_length() + 7) // 8


def _copy(offset: int, length: int) -> bytes:
    return b"\xff" + offset.to_bytes(4, "little") + length.to_bytes(3, "little") if length else b""


def _number(value: int) -> bytes:
    """Seven bits a byte, the lowest first."""
    return bytes([value & 127 | 128]) + _number(value >> 7) if value > 127 else bytes([value])
