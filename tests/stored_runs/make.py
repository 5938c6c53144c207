"""Stores a half-done run of this release, for every later release to open.

Run `python -m tests.stored_runs.make` when the format's number goes up. Never remake an old one.
"""

import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from common.domain.protocol.events import FORMAT
from tests.loopback import Provider, call, say, steps
from tests.project import Project


def set_up(project, provider):
    """A task each to land by a command, fail, land by a model, wait for approval, and ask."""

    def worker(seen):
        if "f05.txt" in seen.prompt.partition("## Scope")[2]:
            asks = call("ask_person", question="Which word?", default="new")
            return steps(asks, call("bash", command="echo new > f05.txt"), say("Did it."))(seen)
        return steps(call("bash", command="sed -i s/old/new/ f03.txt"), say("Lesson: sed."))(seen)

    project.mission(
        planner={"glob": "*.txt", "check": "grep -q new {paths}"},
        worker=[
            {"command": "case {paths} in f0[124].txt) echo new > {paths};; esac"},
            {"model": project.model(provider, "m", worker, "anthropic", reasoning=True)},
        ],
        judge={"gate": "grep -q old f02.txt"},
        approval={"paths": ["f04.txt"]},
        budget={"task": {"retries": 1}},
        sandbox=None,
    )


def store(project, summary, name):
    def anonymous(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    (run,) = project.home.glob("runs/*/*/bus")
    (project.folder / "summary.json").write_text(summary)
    project.git("bundle", "create", "../repository.bundle", "--branches")
    kept = [run, run.with_name("branch"), *project.folder.glob("*.*")]
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "x:xz") as archive:
        for path in kept:
            archive.add(path, path.name, filter=anonymous)


def main():
    with tempfile.TemporaryDirectory() as folder, closing(Project(Path(folder))) as project:
        project.numbered(5)
        with Provider() as provider:
            set_up(project, provider)
            summary = project.run(code=3).out
        store(project, summary, f"format-{FORMAT}")


if __name__ == "__main__":
    main()
