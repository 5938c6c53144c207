"""Stores a campaign that has stopped on its budget. Never remake an old one."""

import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from common.domain.protocol.events import FORMAT
from tests.loopback import Provider, call, say, steps
from tests.project import Project


def anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return None if entry.name.endswith("launch.json") else entry


def main():
    with tempfile.TemporaryDirectory() as folder, closing(Project(Path(folder))) as project:
        for name in "ab":
            Project(project.folder, name).commit({"f.txt": "old\n"})
        with Provider() as provider:
            script = steps(call("bash", command="echo new > f.txt"), say("Lesson: Use echo."))
            project.mission(
                repo={"each": ["../a", "../missing", "../b"]},
                planner={"glob": "*.txt", "check": "grep -q new {paths}"},
                worker=[{"command": "false"}, {"model": project.model(provider, "m", script)}],
                budget={"model_calls": 3},
                sandbox=None,
            )
            (project.folder / "summary.json").write_text(project.run("--workers", 1, code=3).out)
        (store,) = project.home.glob("campaigns/*/bus")
        target = Path(__file__).with_name(f"format-{FORMAT}-campaign.tar.xz")
        with tarfile.open(target, "x:xz") as archive:
            archive.add(project.folder / "summary.json", "summary.json", filter=anonymous)
            for path in (store, store.with_name("name")):
                archive.add(path, path.relative_to(project.home), filter=anonymous)


if __name__ == "__main__":
    main()
