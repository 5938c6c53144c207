"""How a command ended."""

from msgspec import Struct

from common.base.errors import NightcrewError


class Outcome(Struct, frozen=True):
    code: int  # 128 plus the signal's number if a signal ended it, as in a shell
    output: str
    timed_out: bool
    seconds: float
    stdout: bytes = b""
    # The whole tree's CPU seconds over its wall time. None if it ended before it was looked at.
    cores: float | None = None
    memory_mb: int = 0  # at its peak
    # The CPUs were all but fully busy, and the command wanted some, so it may have been slowed.
    crowded: bool = False
    # What a part of it said as it failed, where the exit code is 0 all the same.
    lost_error: str = ""
    # Why the proxy did not connect it to a host. The output ends with these sentences too.
    proxy_failures: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.code == 0 and not (self.timed_out or self.lost_error)


class SandboxBroken(NightcrewError):
    """The command never started, so this says nothing about the command."""
