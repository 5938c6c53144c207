"""Runs commands in a sandbox. `docs/reference/sandbox.md` states the limits."""

from common.sandbox.base import Sandbox
from common.sandbox.choice import choose
from common.sandbox.command import fill
from common.sandbox.outcome import Outcome, SandboxBroken
from common.sandbox.services import Service
from common.sandbox.working_area import WorkingArea

__all__ = ["Outcome", "Sandbox", "SandboxBroken", "Service", "WorkingArea", "choose", "fill"]
