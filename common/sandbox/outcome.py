"""How a command ended."""

from msgspec import Struct

from common.errors import NightcrewError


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

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.timed_out


class SandboxBroken(NightcrewError):
    """The command never started, so this says nothing about the command."""
