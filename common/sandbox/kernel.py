"""System calls that Python has no function for. The launcher imports this, so it stays small."""

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)

Argument = int | bytes | ctypes.Array[ctypes.c_char]


def call(function: str, *arguments: Argument) -> int:
    widened = (ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)
    result: int = getattr(_libc, function)(*widened)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def drop_capabilities() -> None:
    """Of this thread, and of the threads and processes that it starts."""
    call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))
