import subprocess

import pytest

from common.domain.mission.task import Change
from common.git.trees import edited
from common.git.worktree import Worktree

FILES = {"a": "1\n2\n3\n4\n5\n6\n7\n", "dir/b": "b\n", "dir.txt": "", ".gitignore": "build/\n"}


@pytest.fixture(params=["git", "scan", "inotify"])
def tree(cache, base, tmp_path, request):
    tree = Worktree(cache, tmp_path / "slot", tracking=request.param)
    tree.reset(base(FILES), keep_ignored=False)
    yield tree
    tree.close()


def sh(tree, script):
    env = {"PATH": "/usr/bin:/bin"}
    return subprocess.check_output(["sh", "-ec", script], cwd=tree.root, env=env, text=True)


def change(tree, script):
    tree.reset(tree.base, keep_ignored=False)
    sh(tree, script)
    return Change(tree.base, tree.snapshot("test"))


@pytest.mark.parametrize(
    ("script", "changed"),
    [
        ("true", []),
        ("cp a x; mv x a", []),
        ("sed -i s/1/9/ a", ["a"]),
        ("chmod +x a", ["a"]),
        ("git mv a z; git commit -qm moved", ["a", "z"]),
        ("rm -r dir; echo > dir", ["dir", "dir/b"]),
        ("rm a; mkdir a; echo > a/x", ["a", "a/x"]),
        ("mv dir real; ln -s real dir", ["dir", "dir/b", "real/b"]),
        ("mkdir build __pycache__; touch build/x __pycache__/y.pyc; mkfifo pipe", []),
        ("git init -q inner; echo > inner/x", ["inner/x"]),
        ("rm -rf .git; echo > new", ["new"]),
        ("echo new > .git/info/exclude; echo > new; echo > x.pyc; echo > other", ["other"]),
    ],
)
def test_a_change_is_what_the_files_hold_and_applies_as_git_would(tree, cache, script, changed):
    made, objects = change(tree, script), cache.objects

    assert cache.changed(made) == changed
    assert made.empty == (not changed)
    assert edited(objects, objects.tree_of(made.base), cache.edits(made)) == objects.tree_of(
        made.commit
    )
    tree.reset(tree.base, keep_ignored=False)
    assert sh(tree, "git status --porcelain --ignored; cat a") == FILES["a"]


def test_the_hosts_git_runs_nothing_that_a_command_planted(tree, tmp_path):
    trap = f"touch {tmp_path}/sprung"
    plant = (
        f"git config core.fsmonitor '{trap}'; git config filter.x.clean '{trap}'; "
        f"git config filter.x.smudge '{trap}'; echo '* filter=x' > .gitattributes; echo 2 > file"
    )
    change(tree, f"{plant}; git init -q inner; cd inner; {plant}")
    tree.reset(tree.base, keep_ignored=True)

    assert not (tmp_path / "sprung").exists()


def test_restored_work_shows_to_a_command_as_edits_on_the_base(tree):
    made = change(tree, "echo more >> a")
    tree.reset(made.base, keep_ignored=True)
    tree.restore(made.commit)

    assert sh(tree, "git diff --name-only; git log --format=%s") == "a\nA commit\n"


def test_ignored_files_stay_for_workers_and_go_for_judges(tree):
    sh(tree, "mkdir build; touch build/x")
    tree.reset(tree.base, keep_ignored=True)
    assert (tree.root / "build/x").exists()
    tree.reset(tree.base, keep_ignored=False)
    assert not (tree.root / "build").exists()
