"""What is done without a git process comes out as git itself would have it."""

import os
import subprocess
from random import Random

import pytest

from common.git.worktree import Worktree

FILES = {
    "a": "1\n2\n3\n",
    "dir/b": "b\n" * 200,
    "dir/deep/c": "c\n",
    "dos/d": "d\n",
    "dos/.gitattributes": "* text eol=crlf\n",
    "auto/e": "e\n",
    "auto/.gitattributes": "* text=auto\n",
    ".gitignore": "*.log\n",
}
PLAIN = [
    "echo $N >> a",
    "sed -i 1s/./$N/ dir/b",
    "printf $N | dd of=dir/deep/c conv=notrunc",
    "touch a dir/b",
    "chmod +x a",
    "chmod -x a",
    "echo $N >> auto/e",
    ": > dir/b",
    "true",
]
OTHERS = [
    "echo $N >> dos/d",
    r"printf '$N\r\n' >> auto/e",
    "echo $N > new",
    "mkdir -p hollow",
    "echo $N > hollow/x",
    "mkdir -p logs; echo $N > logs/x.log",
    "echo $N > logs/y",
    "rm a",
    "echo '*.tmp' > .gitignore",
    "echo $N > x.log",
    "echo $N > dir/deep/new",
    "rm dir/deep/c",
    "mv dir other",
    "echo $N >> other/deep/c",
    "rm -r dir; ln -s auto dir",
    "ln a twin; echo $N >> twin; rm twin",
    "echo '* text eol=crlf' > auto/.gitattributes",
    "git commit -qam mine",
    "rm -rf .git",
]


def sh(tree, script, number=0):
    env = {
        "PATH": "/usr/bin:/bin",
        "N": str(number),
        "GIT_CEILING_DIRECTORIES": str(tree.root.parent),
    }
    return subprocess.run(["sh", "-c", script], cwd=tree.root, env=env, capture_output=True).stdout


def on_disk(tree):
    return {
        str(path.relative_to(tree.root)): (
            path.lstat().st_mode,
            path.is_file() and path.read_bytes(),
        )
        for path in tree.root.rglob("*")
        if ".git" not in path.parts
    }


@pytest.fixture(params=["inotify", "scan"])
def trees(cache, base, tmp_path, request):
    commit = base(FILES)
    both = [Worktree(cache, tmp_path / "git"), Worktree(cache, tmp_path / "own", (), request.param)]
    for tree in both:
        tree.reset(commit, keep_ignored=False)
    yield both
    both[1].close()


@pytest.mark.parametrize("seed", range(int(os.environ.get("NIGHTCREW_TEST_SEEDS", 2))))
def test_a_tracked_worktree_and_one_left_to_git_never_differ(trees, cache, seed):
    random, commits = Random(seed), [trees[0].base]
    for number in range(30):
        script = random.choice(PLAIN if random.random() < 0.7 else OTHERS)
        for tree in trees:
            sh(tree, script, number % 10)
        if random.random() < 0.6:
            scanned, watched = (tree.snapshot("test") for tree in trees)
            assert scanned == watched, script
            commits.append(scanned)
        if random.random() < 0.4:
            commit, keep = random.choice([commits[0], *commits[-2:]]), random.random() < 0.5
            for tree in trees:
                tree.reset(commit, keep_ignored=keep)
            asked = "git rev-parse HEAD; git ls-files --stage; git write-tree"
            assert sh(trees[0], asked) == sh(trees[1], asked)
            assert cache.objects.tree_of(commit).hex().encode() in sh(trees[1], asked)
            assert on_disk(trees[0]) == on_disk(trees[1]), script


def test_plain_edits_are_stored_and_undone_with_no_git_process(trees, cache, monkeypatch):
    tree, first = trees[1], trees[1].base
    cache.objects.tree_of(first)
    sh(tree, "sed -i s/2/two/ a; chmod +x dir/b")
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", None)
        commit = tree.snapshot("test")
        tree.reset(first, keep_ignored=False)
        assert (tree.root / "a").read_text() == FILES["a"]
        tree.reset(commit, keep_ignored=False)

    assert sh(tree, "git diff-index HEAD; git status --short; git show --format= --numstat") == (
        b"1\t1\ta\n0\t0\tdir/b\n"
    )


@pytest.mark.parametrize("trees", ["scan"], indirect=True)
@pytest.mark.parametrize(
    "script",
    [
        "echo x > new; echo x > x.log",
        "mkdir -p dir.d/e; echo x > dir.d/e/f; chmod +x dir.d/e/f; echo >> a",
        r"printf 'x\r\n' > auto/new",
        "echo x > dos/new",
        "rm a; mkdir a; echo x > a/b",
        "echo x > .hidden; ln -s a link",
    ],
)
def test_new_files_are_stored_as_git_add_would_store_them(trees, cache, script):
    tree = trees[1]
    sh(tree, script)
    commit = tree.snapshot("test")

    by_git = sh(tree, "git add -A; git write-tree")
    assert by_git.decode().strip() == cache.objects.tree_of(commit).hex()
    tree.reset(tree.base, keep_ignored=False)
    assert on_disk(tree) == on_disk(trees[0])


def test_old_ignored_output_is_no_part_of_a_change_once_it_is_not_ignored(trees, cache):
    tree, first = trees[1], trees[1].base
    sh(tree, "echo > .gitignore")
    unignored = tree.snapshot("test")
    tree.reset(first, keep_ignored=True)
    sh(tree, "echo > old.log")
    tree.reset(first, keep_ignored=True)
    tree.reset(unignored, keep_ignored=True)

    assert not (tree.root / "old.log").exists()


def test_permissions_that_a_command_took_away_are_back_for_the_next(trees):
    tree = trees[1]
    sh(tree, "chmod 444 dir/b; chmod 555 dir/deep; echo >> a")
    tree.snapshot("test")
    tree.reset(tree.base, keep_ignored=True)

    assert all((tree.root / path).stat().st_mode & 0o200 for path in ("dir/b", "dir/deep"))
