"""How a command ended."""

from msgspec import Struct

from common.errors import NightcrewError


class Outcome(Struct, frozen=True):
    code: int  # 128 plus the signal's number if a signal ended it, as in a shell
    output: str
    timed_out: bool
    seconds: float
    stdout: bytes = b""

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.timed_out


class SandboxBroken(NightcrewError):
    """The command never started, so this says nothing about the command."""
