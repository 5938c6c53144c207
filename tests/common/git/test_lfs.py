"""Only pointers whose objects are stored get into Git LFS, and no pointer gets out of it."""

import subprocess

from common.domain.mission.task import Change
from common.git import lfs
from common.git.worktree import Worktree

UNDELIVERABLE, NO_POINTER = "object that cannot be delivered", "makes it no valid pointer"
CASES = {
    "mv data/a.csv data/b.csv": None,
    "cp data/a.csv data/b.csv": None,
    "rm data/a.csv": None,
    "chmod +x data/a.csv": None,
    ": > data/a.csv": None,
    "git checkout HEAD~ data/a.csv": None,
    "mv data moved": None,
    "echo 1,2 > outside.csv": None,
    "echo '*.bin filter=lfs' >> data/.gitattributes": None,
    "sed -i 's/size 4/size 5/' data/a.csv": f"data/a.csv points to a Git LFS {UNDELIVERABLE}",
    "echo x > x; git lfs pointer --file=x > data/b.csv": UNDELIVERABLE,
    "echo more >> data/a.csv": f"data/a.csv is in Git LFS, and the change {NO_POINTER}",
    "echo 1,2 > data/new.csv": NO_POINTER,
    "mv plain.txt data/plain.csv": NO_POINTER,
    "mv data/a.csv a.csv": "a.csv is not in Git LFS",
    "rm data/.gitattributes": "moves data/a.csv out of Git LFS",
    "echo '*.txt filter=lfs' > .gitattributes; git add --renormalize .": "plain.txt into Git LFS",
}


def test_what_a_checkout_could_not_turn_back_into_files_is_refused(project, cache, base, tmp_path):
    project.git("lfs", "install", "--local")
    project.commit({"data/.gitattributes": "*.csv filter=lfs -text\n", "data/a.csv": "old\n"})
    start, tree = base({"data/a.csv": "new\n", "plain.txt": "p\n"}), Worktree(cache, tmp_path / "w")

    def objection(script, checkout=None):
        tree.reset(start, keep_ignored=False)
        subprocess.run(["sh", "-ec", script], cwd=tree.root, env=project.env, check=True)
        change = Change(start, tree.snapshot("test"))
        assert not change.empty
        return lfs.objection(cache, change, cache.edits(change), checkout)

    for script, expected in CASES.items():
        said = objection(script)
        assert expected in (said or "") if expected else said is None, (script, said)

    # The user has stored an object that no commit points to.
    project.write({"data/ready.csv": "ready\n"})
    project.git("add", "data/ready.csv")
    point = f"git -C {project.root} show :data/ready.csv > data/a.csv"
    assert objection(point, project.root) is None
    assert UNDELIVERABLE in objection(point)
