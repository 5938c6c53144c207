"""A model of git: a commit is the patches that led to it."""

from typing import NamedTuple

from common.domain.mission.task import Change
from common.domain.protocol.jobs import Gated, GateJob

BASE = "c0"


class Patch(NamedTuple):
    task: str
    flaws: frozenset[str]


class Commit(NamedTuple):
    # One patch for each commit since the repository began.
    patches: tuple[Patch, ...] = ()

    def having(self, flaw: str) -> list[Patch]:
        return [patch for patch in self.patches if flaw in patch.flaws]


class Repository:
    def __init__(self, *flaws: str) -> None:
        """The base has `flaws`."""
        self.commits = {BASE: Commit((Patch("", frozenset(flaws)),))}

    def commit(self, parent: str, *patches: Patch) -> str:
        name = f"c{len(self.commits)}"
        self.commits[name] = Commit((*self.commits[parent].patches, *patches))
        return name

    def tasks_on(self, head: str) -> list[str]:
        return list(dict.fromkeys(patch.task for patch in self.commits[head].patches if patch.task))

    def patches(self, change: Change) -> tuple[Patch, ...]:
        return self.commits[change.commit].patches[len(self.commits[change.base].patches) :]

    def stack(self, job: GateJob) -> Gated:
        head, commits, collisions, redundant = job.onto, [], {}, []
        for candidate in job.candidates:
            change, patches = candidate.change, self.patches(candidate.change)
            twin = all(patch.flaws == {"twin"} for patch in patches)
            if not patches or (twin and self.commits[head].having("twin")):
                redundant.append(candidate.task)
            elif self._conflicts(patches, change, head):
                collisions[candidate.task] = ("shared",)
            else:
                head = self.commit(head, *patches)
                commits.append((candidate.task, head))
        return Gated(
            True, head, tuple(commits), tuple(collisions), tuple(redundant), collisions=collisions
        )

    def _conflicts(self, patches: tuple[Patch, ...], change: Change, head: str) -> bool:
        """Patches that touch the one shared file conflict unless each has seen the other."""
        if not Commit(patches).having("shared"):
            return False
        return self.commits[head].having("shared") != self.commits[change.base].having("shared")
