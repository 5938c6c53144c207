"""No sandbox: only the scrubbed environment, the time limit and the end of the process tree."""

import sys

from common.sandbox.base import Layout, Sandbox
from common.sandbox.launch import Launch
from common.sandbox.place import Place
from common.sandbox.view import View


class Unconfined(Sandbox):
    kind = "none"

    def _describe(self) -> list[str]:
        return [
            "Commands run with no sandbox. They can read and change whatever you can, your keys "
            "and nightcrew's state included, and use the network.",
            "They still get a scrubbed environment, a private home and TMPDIR, and a time limit.",
            "Their processes are killed when they end."
            if sys.platform == "linux"
            else "Their processes are killed when they end, except those that left the group.",
            "An editable install still imports your checkout, so a gate can pass without seeing "
            "the change. Point the gate at the worktree, as with PYTHONPATH=src.",
        ]

    def _lay_out(self, place: Place, view: View) -> Layout:
        return Launch(place, view, self._inherited["PATH"], rules=())
