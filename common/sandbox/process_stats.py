"""Counts a process tree's threads, memory and CPU time from Linux's /proc.

Any process may end between two reads, so a file that cannot be read counts as nothing.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from msgspec import Struct

_FIELD = re.compile(rb"^(\w+):\s+(\d+)", re.MULTILINE)


class Member(Struct, frozen=True):
    pid: int
    threads: int
    private: int  # bytes; a page that is shared since a fork counts in full for each process
    mapped: int  # bytes of shared memory, likewise


def descendants(root: int) -> Iterator[Member]:
    """Both supervisors adopt orphans, so daemons are among these."""
    children = _listed_children if _lists_children() else _family_tree().pop
    waiting, seen = children(root, []), {root}
    while waiting:
        if (pid := waiting.pop()) not in seen:
            seen.add(pid)
            waiting += children(pid, [])
            if status := _status(pid):
                private = status.get(b"RssAnon", 0) + status.get(b"VmSwap", 0)
                mapped = status.get(b"RssShmem", 0)
                yield Member(pid, status.get(b"Threads", 1), private << 10, mapped << 10)


def fair_share(member: Member) -> Member:
    """With each shared page divided among its users. Slow: the kernel walks the page tables."""
    shares = _fields(f"/proc/{member.pid}/smaps_rollup")
    if b"Pss_Anon" not in shares:
        return member if b"RssAnon" in _status(member.pid) else Member(member.pid, 0, 0, 0)
    private = shares[b"Pss_Anon"] + shares[b"SwapPss"]
    return Member(member.pid, member.threads, private << 10, shares[b"Pss_Shmem"] << 10)


def cpu_seconds(pid: int) -> float:
    """Used by a process and by the children that it has reaped."""
    ticks = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def written(pid: int) -> int | None:
    """Bytes written anywhere by a process and by the children that it has reaped."""
    return _fields(f"/proc/{pid}/io").get(b"wchar")


def memory_files(pid: int) -> dict[int, int]:
    """The bytes in each open file that lives in memory and in no folder, by its inode."""
    found = {}
    for name in _names(f"/proc/{pid}/fd"):
        with suppress(OSError):
            if os.readlink(link := f"/proc/{pid}/fd/{name}").startswith("/memfd:"):
                status = os.stat(link)
                found[status.st_ino] = status.st_blocks * 512
    return found


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _status(pid: int) -> dict[bytes, int]:
    status = _fields(f"/proc/{pid}/status")
    if b"RssAnon" not in status:
        # Once the main thread has ended, only the others report the memory.
        for thread in _names(f"/proc/{pid}/task")[1:2]:
            status |= _fields(f"/proc/{pid}/task/{thread}/status")
    return status


@cache
def _lists_children() -> bool:
    return os.path.exists("/proc/thread-self/children")


def _listed_children(pid: int, otherwise: list[int], /) -> list[int]:
    lists = (read(f"/proc/{pid}/task/{name}/children") for name in _names(f"/proc/{pid}/task"))
    return [int(child) for listed in lists for child in listed.split()] or otherwise


def _family_tree() -> dict[int, list[int]]:
    """Every process's children, for kernels that are built without the lists."""
    tree: dict[int, list[int]] = {}
    for name in filter(str.isdigit, _names("/proc")):
        if fields := read(f"/proc/{name}/stat").rpartition(b")")[2].split():
            tree.setdefault(int(fields[1]), []).append(int(name))
    return tree


def _fields(path: str) -> dict[bytes, int]:
    return {name: int(value) for name, value in _FIELD.findall(read(path))}


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
