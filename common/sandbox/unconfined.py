"""No sandbox: only the scrubbed environment, the limits and the end of the process tree."""

import sys
from pathlib import Path

from common.sandbox.base import Layout, Sandbox
from common.sandbox.launch import LauncherLayout
from common.sandbox.view import View
from common.sandbox.working_area import WorkingArea


class Unconfined(Sandbox):
    kind = "none"
    _left_open = (Path("/"),)

    def hides(self, real: Path, place: WorkingArea) -> bool:
        return False

    def _describe(self) -> list[str]:
        return [
            "Commands run with no sandbox. They can read and change whatever you can, your keys "
            "and nightcrew's state included, and use the network.",
            "They still get a scrubbed environment, a private home and TMPDIR, and a time limit.",
            "Their processes are killed when they end."
            if sys.platform == "linux"
            else "Their processes are killed when they end, except those that left the group.",
            "Python's editable installs are led to the worktree, unless a command replaces "
            "PYTHONPATH. Other links, such as npm workspaces, still lead to your checkout, so a "
            "gate can pass without seeing the change.",
        ]

    def _lay_out(self, place: WorkingArea, view: View) -> Layout:
        return LauncherLayout(place, view, self._inherited, rules=())
