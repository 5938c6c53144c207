"""A model of git and of the gate, with its own record of what passed."""

from typing import NamedTuple

from common.jobs import Gated, GateJob
from common.task import Change

BASE = "c0"
# The gate that an edit may switch to. It also refuses patches that are merely sloppy.
GATE, STRICT_GATE = "test", "test --strict"


class Patch(NamedTuple):
    task: str
    flaws: frozenset[str]


class Commit(NamedTuple):
    # One patch for each commit since the repository began.
    patches: tuple[Patch, ...] = ()

    def having(self, flaw: str) -> list[Patch]:
        return [patch for patch in self.patches if flaw in patch.flaws]


class Repository:
    def __init__(self) -> None:
        self.commits = {BASE: Commit()}
        self.passed: set[tuple[str, str]] = set()

    def commit(self, parent: str, patch: Patch) -> str:
        name = f"c{len(self.commits)}"
        self.commits[name] = Commit((*self.commits[parent].patches, patch))
        return name

    def tasks_on(self, head: str) -> list[str]:
        return [patch.task for patch in self.commits[head].patches if patch.task]

    def gate(self, job: GateJob, command: str = GATE) -> Gated:
        head, commits, conflicts, redundant = job.onto, [], [], []
        for candidate in job.candidates:
            change = candidate.change
            patch = None if change.empty else self.commits[change.commit].patches[-1]
            if patch is None or (patch.flaws == {"twin"} and self.commits[head].having("twin")):
                redundant.append(candidate.task)
            elif self._conflicts(patch, change, head):
                conflicts.append(candidate.task)
            else:
                head = self.commit(head, patch)
                commits.append((candidate.task, head))
        ran = bool(commits or not job.candidates)
        passed = not ran or self._passes(head, command)
        if ran and passed:
            self.passed.add((head, command))
        seconds, reason = 1.0 if ran else None, "" if passed else f"it fails on {head}"
        return Gated(
            passed, head, tuple(commits), tuple(conflicts), tuple(redundant), seconds, reason
        )

    def _conflicts(self, patch: Patch, change: Change, head: str) -> bool:
        """Patches that touch the one shared file conflict unless each has seen the other."""
        if "shared" not in patch.flaws:
            return False
        return self.commits[head].having("shared") != self.commits[change.base].having("shared")

    def _passes(self, head: str, command: str) -> bool:
        flaws = {flaw for patch in self.commits[head].patches for flaw in patch.flaws}
        fatal = "bad" in flaws or {"cat", "dog"} <= flaws
        return not (fatal or (command == STRICT_GATE and "sloppy" in flaws))
