"""A migration that is ready to run, and what must come of it."""

from dataclasses import dataclass

from tests.project import Done, Project


@dataclass(frozen=True)
class Migration:
    gate: str
    changes: int
    # Exactly one path of each group must fail. A group of several passes only in part.
    culprits: list[set[str]]

    def verify(self, project: Project, done: Done) -> None:
        failed, story = set(done.paths("failed")), done.err[-3000:]
        found = [len(failed & group) for group in self.culprits]
        assert found == [1] * len(failed), f"blamed {failed}, not {self.culprits}:\n{story}"
        landed = self.changes - len(failed)
        assert len(done.paths("accepted")) == landed == len(project.landed()), story
