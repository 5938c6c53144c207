"""A change is the tree that the same commands, and then `git add -A`, give in an ordinary clone."""

import os
import subprocess
from functools import partial
from random import Random

import pytest

from common.base.masking import known_secrets
from common.domain.mission.task import Change, Refused
from common.git.command import GitError
from common.git.worktree import Worktree
from common.runtime.workspaces.vetting import vet_files

PINNED, BUMPED = "1" * 40, "2" * 40
START = rf"""
mkdir -p dir/deep auto dos sub samples node_modules/kept
echo 1 > a; echo b > dir/b; echo c > dir/deep/c; echo run > run; chmod +x run; ln -s a link
echo old > a.old; echo t > t.gen; echo 1 > node_modules/kept/i.js; echo 1 > samples/s.pyc
printf 'e\r\n' > auto/crlf; echo e > auto/lf; echo d > dos/d; echo '*.gen' > .gitignore
git add -f .
echo '* text=auto' > auto/.gitattributes; echo '* text eol=crlf' > dos/.gitattributes
git add */.gitattributes; git update-index --add --cacheinfo 160000,{PINNED},sub
git commit -qm Start
"""
EDITS = [
    "echo $N >> a",
    "sed -i 1s/./$N/ dir/b",
    "touch a dir/b",
    "chmod +x a",
    "chmod -x a run",
    "echo $N >> t.gen",
    "echo $N >> node_modules/kept/i.js",
    r"printf '$N\r\n' >> auto/crlf",
    r"printf '$N\r\n' >> auto/lf",
    "echo $N > auto/crlf",
    "echo $N >> dos/d",
]
FILES = [
    "echo $N > new",
    "echo $N > new.gen",
    "echo $N > dir/x.tmp",
    "echo $N > dos/new",
    "echo $N > node_modules/kept/new.js",
    "echo '*.tmp' > dir/.gitignore",
    "echo '!new.gen' >> .gitignore",
    "echo new >> .git/info/exclude",
    "rm dir/.gitignore",
    "rm a",
    "rm new",
    "rm t.gen",
    "rmdir sub",
    "rm -rf a; mkdir a; echo $N > a/x",
    "rm -rf dir/deep; echo $N > dir/deep",
    "test -e other || mv dir other",
    "test -e dir || mv other dir",
    "ln -sfn dir/b link",
    "rm link; echo $N > link",
]
GIT = [
    "git status",
    "git add -A",
    "git add -u",
    "git add -N new",
    "echo $N > new.gen; git add -f new.gen",
    "mv a.old a.gen && git add -f a.gen",
    "git add -f dir/x.tmp",
    "git rm -q --cached t.gen",
    "git rm -qf t.gen",
    "git rm -qrf dir",
    "git mv a moved",
    "test -e other || git mv dir other",
    "chmod +x dir/b && git update-index --chmod=+x dir/b",
    "git add --renormalize auto",
    f"git update-index --cacheinfo 160000,{BUMPED},sub",
    "git update-index --assume-unchanged a",
    "git update-index --skip-worktree dir/b",
    "git update-index --index-version 4",
    "git commit -qm mine",
    "git commit -qam mine",
    "git stash",
    "git stash -u",
    "git stash pop",
    "git rm -qr --cached . && git add .",
    "git reset -q",
    "git reset -q --hard",
    "git checkout HEAD -- t.gen",
    "git checkout -- .",
    "git clean -fdq",
]
RECORD = (
    "cp -p .git/index .git/trial; export GIT_INDEX_FILE=.git/trial; git add -A && git ls-files -s"
)


def sh(root, script, number=0):
    env = {
        "PATH": "/usr/bin:/bin",
        "N": str(number),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(root.parent),
        **{f"GIT_{who}_{key}": "t" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")},
    }
    done = subprocess.run(["sh", "-c", script], cwd=root, env=env, capture_output=True)
    return done.stdout.decode().strip()


@pytest.fixture
def start(project, base):
    sh(project.root, START)
    return base({})


@pytest.fixture
def tree(cache, start, tmp_path):
    tree = Worktree(cache, tmp_path / "slot", (".venv",), "scan")
    tree.reset(start, keep_ignored=False)
    yield tree
    tree.close()


def edits(tree, commit):
    """Each changed path, with its mode and contents."""

    def shown(entry):
        linked = entry.mode == b"160000"
        text = entry.sha.hex() if linked else tree.cache.objects.read(entry.sha).decode()
        return f"{entry.mode.decode()[-3:]} {text}"

    found = tree.cache.edits(Change(tree.base, commit))
    return {os.fsdecode(edit.path): edit.new and shown(edit.new) for edit in found}


@pytest.mark.parametrize("seed", range(int(os.environ.get("NIGHTCREW_TEST_SEEDS", 3))))
def test_random_commands_give_the_tree_of_an_ordinary_clone_on_every_path(
    project, cache, start, tmp_path, seed
):
    random = Random(seed)
    ways = ("git", "scan", "inotify")
    trees = {way: Worktree(cache, tmp_path / way, (), way) for way in ways}
    for job in range(3):
        clone, done = tmp_path / f"clone-{job}", []
        project.git("clone", "--quiet", ".", clone)
        for tree in trees.values():
            tree.reset(start, keep_ignored=False)
        for number in range(12):
            done.append(random.choice(random.choice([EDITS, FILES, GIT, GIT])))
            for root in (clone, *(tree.root for tree in trees.values())):
                sh(root, done[-1], number)
            expected, story = sh(clone, RECORD), "\n".join(done)
            for way, tree in trees.items():
                # When snapshots are taken makes no difference.
                if number == 11 or random.random() < 0.4:
                    recorded = cache.entries(tree.snapshot("test")).items()
                    rows = {f"{e.mode.decode()} {e.sha.hex()} 0\t{p.decode()}" for p, e in recorded}
                    wrong = sorted(rows ^ set(expected.split("\n")))
                    assert not wrong, f"By {way}, after:\n{story}"

        # A process that takes the job over loses none of it.
        tree = random.choice([*trees.values()])
        made = tree.commit
        tree.reset(start, keep_ignored=False)
        tree.restore(made)
        sh(tree.root, "echo > later")
        assert edits(tree, tree.snapshot("test")) == edits(tree, made) | {"later": "644 \n"}, story
    for tree in trees.values():
        tree.close()


BLOB = "$(echo staged | git hash-object -w --stdin)"
CASES = {
    "mv a.old a.gen && git add -f a.gen": {"a.old": None, "a.gen": "644 old\n"},
    "git update-index --chmod=+x a": {"a": "755 1\n"},
    "git update-index --chmod=-x run; git commit -qm mine": {"run": "644 run\n"},
    "git update-index --chmod=+x a; echo 2 >> a": {"a": "755 1\n2\n"},
    "echo n > n; git add --chmod=+x n": {"n": "755 n\n"},
    "git rm -q --cached a t.gen": {"a": None, "t.gen": None},
    "git rm -q --cached a; git commit -qm mine": {"a": None},
    "git rm -q --cached a; echo 2 > a": {"a": "644 2\n"},
    "git rm -qr --cached .; git add .; git reset -q sub auto": {"t.gen": None},
    "git rm -qr --cached .": {"t.gen": None, "sub": None, "auto/crlf": "644 e\n"},
    "git mv dir other; mv other dir": {},
    "git add --renormalize .": {"auto/crlf": "644 e\n"},
    f"git update-index --cacheinfo 160000,{BUMPED},sub": {"sub": f"000 {BUMPED}"},
    "git rm -q --cached sub": {"sub": None},
    f"git update-index --cacheinfo 100644,{BLOB},a": {"a": "644 staged\n"},
    f"git update-index --add --cacheinfo 120000,{BLOB},n": {"n": "000 staged\n"},
    "echo n > n.gen; git add -f n.gen; git commit -qm mine; git gc -q": {"n.gen": "644 n\n"},
    "git checkout -q --orphan other; git rm -q --cached a dir/b": {},
    "git sparse-checkout set dos; echo 2 > a": {"a": "644 2\n"},
    "rm -rf .git; git init -q; echo > x.pyc; git add a x.pyc": {},
    "mkdir __pycache__; echo > __pycache__/x; echo > y.pyc; git add -f y.pyc": {"y.pyc": "644 \n"},
    "mkdir node_modules/other; echo > node_modules/other/i.js": {},
    "mv samples/s.pyc t.pyc": {"samples/s.pyc": None, "t.pyc": "644 1\n"},
    "mv dir/deep node_modules": {"dir/deep/c": None, "node_modules/deep/c": "644 c\n"},
    "mv samples x; git commit -qam mine": {"samples/s.pyc": None, "x/s.pyc": "644 1\n"},
    "cd node_modules/kept; echo 2 > i.js; git add i.js || rm i.js": {
        "node_modules/kept/i.js": "644 2\n"
    },
}


@pytest.mark.parametrize("script", CASES)
def test_deliberate_edits_of_the_index_count_and_the_next_job_sees_none_of_them(tree, script):
    sh(tree.root, script)
    commit = tree.snapshot("test")

    assert edits(tree, commit) == CASES[script]
    # As after a worker's check.
    sh(tree.root, "echo >> dos/d")
    tree.restore(commit)
    sh(tree.root, "echo > later")
    assert edits(tree, tree.snapshot("test")) == CASES[script] | {"later": "644 \n"}
    tree.reset(tree.base, keep_ignored=False)
    assert sh(tree.root, "git status --porcelain --ignored") == ""
    assert tree.snapshot("test") == tree.base


def test_a_submodule_follows_the_repository_in_its_folder_for_one_job(tree):
    head = sh(tree.root, "cd sub; git init -q; git commit -qm x --allow-empty; git rev-parse HEAD")

    assert edits(tree, tree.snapshot("test")) == {"sub": f"000 {head}"}
    tree.reset(tree.base, keep_ignored=True)
    assert list((tree.root / "sub").iterdir()) == []


def test_a_linked_worktree_inside_is_a_repository_as_it_is_to_git(tree):
    sh(tree.root, "git worktree add -q inner")

    assert edits(tree, tree.snapshot("test")) == {"inner": f"000 {tree.base}"}


def test_restored_work_keeps_its_bump_of_a_submodule_that_is_carried_in(
    project, cache, base, tmp_path
):
    sh(project.root, "git init -q lib; git -C lib commit -q --allow-empty -m Pinned")
    tree = Worktree(cache, tmp_path / "slot", ("lib",), "scan", project.root)
    tree.reset(base({}), keep_ignored=False)
    sh(tree.root, f"git update-index --cacheinfo 160000,{BUMPED},lib")
    made = tree.snapshot("test")
    tree.reset(tree.base, keep_ignored=False)
    tree.restore(made)
    sh(tree.root, "echo > later")

    assert edits(tree, tree.snapshot("test")) == {"lib": f"000 {BUMPED}", "later": "644 \n"}
    assert sh(tree.root, "git -C lib log --format=%s") == "Pinned"


def test_what_a_check_stages_is_undone_with_its_other_traces(tree):
    sh(tree.root, "echo 2 > a")
    commit = tree.snapshot("test")
    sh(tree.root, "git rm -q --cached run; echo > x.gen; git add -f x.gen")
    tree.restore(commit)

    assert tree.snapshot("test") == commit


def test_the_output_of_set_up_stays_out_unless_it_is_force_added(tree):
    sh(tree.root, "mkdir made; echo 1 > made/x; echo 2 > made/y")
    tree.keep_untracked()
    tree.reset(tree.base, keep_ignored=False)
    sh(tree.root, "git add -A; git add -f made/y")

    assert edits(tree, tree.snapshot("test")) == {"made/y": "644 2\n"}
    assert tree.took_from_set_up


@pytest.mark.parametrize("keep_ignored", [False, True])
def test_what_a_command_puts_into_a_small_folder_of_set_up_is_its_own(tree, keep_ignored):
    sh(tree.root, "mkdir -p made/empty env; echo 1 > made/x; cd env; seq 200 | xargs touch")
    tree.keep_untracked()
    tree.reset(tree.base, keep_ignored=False)
    sh(tree.root, "mv a made/empty; echo 2 > made/x; echo > env/more")

    assert edits(tree, tree.snapshot("test")) == {"a": None, "made/empty/a": "644 1\n"}
    tree.reset(tree.base, keep_ignored=keep_ignored)
    assert sh(tree.root, "find made | sort").split() == ["made", "made/empty", "made/x"]


def test_a_command_can_add_a_submodule_and_check_out_another_commit_in_it(project, tree, cache):
    library = project.folder / "library"
    sh(project.folder, "git init -q library; cd library; git commit -qm 1 --allow-empty")
    older = sh(library, "git rev-parse HEAD; git commit -qm 2 --allow-empty")
    local = "git -c protocol.file.allow=always submodule"
    sh(tree.root, f"git rm -q sub; {local} add {library} lib")
    added = tree.snapshot("test")
    assert edits(tree, added)["lib"] == "000 " + sh(library, "git rev-parse HEAD")

    tree.reset(added, keep_ignored=True)
    sh(tree.root, f"{local} update --init; git -C lib checkout HEAD~")
    assert edits(tree, tree.snapshot("test")) == {"lib": f"000 {older}"}


def staged(command):
    return f"git update-index --add --cacheinfo 100644,$({command} | git hash-object -w --stdin),n"


LOOSE = "$(git rev-parse :n | sed 's,..,.git/objects/&/,')"
NO_CHECKSUM = "truncate -s -20 .git/index; truncate -s +20 .git/index"
REFUSED = {
    staged("echo hunter2-hunter2"): "n holds the value of SERVICE_TOKEN",
    "echo hunter2-hunter2 > n.gen; git add -f n.gen": "n.gen holds the value",
    staged("head -c 65000000 /dev/zero"): "too large",
    f"git update-index --cacheinfo 100644,{BUMPED},a": "staged for a is missing",
    "git update-index --cacheinfo 100644,$(git rev-parse HEAD:dir),a": "staged for a is missing",
    f"{staged('echo x')}; mv {LOOSE} ../outside; ln -s $PWD/../outside {LOOSE}": "staged for n",
    f"{staged('echo y')}; mv {LOOSE} ../y; {staged('echo x')}; mv -f ../y {LOOSE}": "staged for n",
    f"sed -i 's,a\\.old,../ld,' .git/index; {NO_CHECKSUM}": "no such entry as ../ld",
    "truncate -s 100 .git/index": "cut short",
    "git update-index --split-index": "--no-split-index",
    "echo > git~1": "git~1",
    "mkdir .venv; echo > .venv/x; git add -f .venv; rm -r .venv": ".venv/x was added",
    "echo > n; git add n; git commit -qm mine; git rm -q n; git reset -q": "n is in the index",
}


@pytest.mark.parametrize("script", REFUSED)
def test_what_cannot_be_recorded_is_refused_by_name_and_never_stored(tree, monkeypatch, script):
    monkeypatch.setenv("SERVICE_TOKEN", "hunter2-hunter2")
    sh(tree.root, script)

    with pytest.raises((Refused, GitError)) as caught:
        tree.snapshot("test", partial(vet_files, tree, known_secrets(())))

    error = caught.value
    assert REFUSED[script] in (error.rejection.reason if isinstance(error, Refused) else str(error))
    secret = sh(tree.root, "echo hunter2-hunter2 | git hash-object --stdin")
    assert tree.cache.objects.blob(bytes.fromhex(secret)) is None
    tree.reset(tree.base, keep_ignored=False)
    assert tree.snapshot("test") == tree.base


@pytest.mark.parametrize(
    "plant", ["mv .git/index ../index; ln -s $PWD/../index", "rm .git/index; mkfifo"]
)
def test_an_index_that_is_no_regular_file_is_not_read(tree, plant):
    sh(tree.root, f"git rm -q --cached a; {plant} .git/index")

    assert tree.snapshot("test") == tree.base
