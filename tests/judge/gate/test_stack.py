"""Stacks come out as `git cherry-pick` would have them."""

import os
import subprocess
from contextlib import closing
from random import Random

import pytest
from msgspec.structs import replace

from common.domain.mission.mission import JudgeSpec, Mission, PlannerSpec, Rung
from common.domain.mission.run_spec import RunSpec, Source
from common.domain.mission.task import Change
from common.domain.protocol.jobs import Candidate
from common.git import cache as caches
from common.git.cache import Cache
from common.git.worktree import Worktree
from judge.gate.stack import Stack, stack

FILES = {
    ".gitattributes": "list merge=union\nlocked -merge\ndos text eol=crlf\n",
    "dir/.gitattributes": "*.log merge=union\nimage binary\nown merge=own\nb merge=text\n",
    "a": "1\n2\n3\n4\n5\n6\n7\n",
    "list": "start\n",
    **{
        name: "".join(f"{name} {n}\n" for n in range(1, 8))
        for name in ("locked", "dos", "dir/b", "dir/image", "dir/own", "dir/deep/c.log")
    },
}
MISSION = Mission("job", "The goal.", PlannerSpec(glob="*"), (Rung("true"),), JudgeSpec("true"))


class Changes:
    def __init__(self, cache, base, folder):
        self.cache, self.base, self.run_spec = cache, base, RunSpec(MISSION, Source(base))
        self._tree = Worktree(cache, folder)

    def made_by(self, *scripts):
        return [Candidate(f"t{n}", "A title", self._change(s)) for n, s in enumerate(scripts, 1)]

    def stack(self, candidates, **options):
        return stack(self.cache, self.run_spec, self.base, candidates, 1000, **options)

    def tree_of(self, commit):
        return self.cache.objects.tree_of(commit)

    def _change(self, script):
        self._tree.reset(self.base, keep_ignored=False)
        subprocess.run(["sh", "-ec", script], cwd=self._tree.root, check=True)
        return Change(self.base, self._tree.snapshot("test"))


@pytest.fixture
def changes(cache, base, tmp_path):
    return Changes(cache, base(FILES), tmp_path / "slot")


@pytest.mark.parametrize(
    ("one", "other", "both"),
    [
        ("sed -i s/1/x/ a", "sed -i s/7/y/ a", "sed -i 's/1/x/; s/7/y/' a"),
        ("sed -i s/1/x/ dos", "sed -i s/7/y/ dos", "sed -i 's/1/x/; s/7/y/' dos"),
        ("sed -i s/1/x/ dir/b", "sed -i s/7/y/ dir/b", "sed -i 's/1/x/; s/7/y/' dir/b"),
        ("sed -i s/1/x/ dir/own", "sed -i s/7/y/ dir/own", "sed -i 's/1/x/; s/7/y/' dir/own"),
        ("chmod +x a", "sed -i s/7/y/ a", "chmod +x a; sed -i s/7/y/ a"),
        ("rm -r dir", "echo > dir/c", "rm -r dir/* dir/.gitattributes; echo > dir/c"),
        ("mv a dir/z", "sed -i s/7/y/ a", "sed -i s/7/y/ a; mv a dir/z"),
        ("mv a z; sed -i s/1/x/ z", "sed -i s/7/y/ a", "sed -i 's/1/x/; s/7/y/' a; mv a z"),
        ("mv dir new", "sed -i s/7/y/ dir/b", "sed -i s/7/y/ dir/b; mv dir new"),
        ("rm a; echo > n", "rm a", "rm a; echo > n"),
    ],
)
def test_changes_merge_in_either_order_where_they_do_not_collide(changes, one, other, both):
    *pair, expected = changes.made_by(one, other, both)
    for order in (pair, pair[::-1]):
        assert changes.tree_of(changes.stack(order).head) == changes.tree_of(expected.change.commit)


@pytest.mark.parametrize(
    ("one", "other", "paths"),
    [
        ("sed -i s/1/x/ a dos", "sed -i s/1/y/ a; sed -i s/7/y/ dos", ("a",)),
        ("rm a", "echo >> a", ("a",)),
        ("echo 1 > n", "echo 2 > n", ("n",)),
        ("echo > n", "mkdir n; echo > n/x", ("n",)),
        ("echo > dir/c", "rm -r dir; echo > dir", ("dir",)),
        (r"printf '\0x' >> a", "sed -i s/1/y/ a", ("a",)),
        ("mv a y", "mv a z", ("a", "y", "z")),
        ("mv a y", "rm a", ("y",)),
        ("sed -i s/1/x/ locked", "sed -i s/7/y/ locked", ("locked",)),
        ("sed -i s/1/x/ dir/image", "sed -i s/7/y/ dir/image", ("dir/image",)),
    ],
)
def test_a_conflict_names_the_paths_that_collided(changes, one, other, paths):
    pair = changes.made_by(one, other)
    for first, second in (pair, pair[::-1]):
        assert changes.stack([first, second]).conflicts == {second.task: paths}


@pytest.mark.parametrize("path", ["list", "dir/deep/c.log"])
def test_a_union_keeps_the_lines_of_both(changes, path):
    stacked = changes.stack(changes.made_by(f"echo x >> {path}", f"echo y >> {path}"))
    assert changes.cache.contents(stacked.head, path).decode() == FILES[path] + "x\ny\n"


def test_another_host_makes_the_same_commits(changes):
    candidates = changes.made_by("mv a z", "echo 8 >> a", "echo x >> list", "echo y >> list")
    with closing(Cache(changes.cache.path.with_name("elsewhere"))) as elsewhere:
        assert elsewhere.borrow(changes.base)
        for commit in (candidate.change.commit for candidate in candidates):
            with (elsewhere.path / "sent").open("w+b", buffering=0) as pack:
                changes.cache.pack(commit, changes.base, pack)
                elsewhere.unpack(commit, pack, large=False)
        there = stack(elsewhere, changes.run_spec, changes.base, candidates, 1000)

    assert there == changes.stack(candidates)
    assert len(dict(there.commits)) == 4


def test_a_commit_names_its_task_or_else_each_of_its_parts(changes):
    alone, joined = changes.made_by("echo > x", "echo > y")
    stacked = changes.stack([alone, replace(joined, parts=("p", "q"))])

    first, second = (changes.cache.objects.read(bytes.fromhex(c)) for _, c in stacked.commits)
    assert first.endswith(b"\n\njob: A title\n\nThe goal.\n\nNightcrew-Task: t1\n")
    assert second.endswith(b"The goal.\n\nNightcrew-Task: p\nNightcrew-Task: q\n")


@pytest.mark.parametrize("squash", [False, True])
def test_changes_that_make_no_difference_make_no_commit(changes, squash):
    stacked = changes.stack(changes.made_by("true"), squash=squash)
    assert stacked == Stack(changes.base, (), {}, ("t1",))


SCRIPTS = [
    *(
        f"sed -i s/{line}/{word}/ {path}"
        for path in ("a", "dir/b")
        for line, word in ("1x", "1y", "7z")
    ),
    *(f"echo {word} >> list" for word in "xy"),
    *(f"echo > {path}" for path in ("n", "m", "dir/n", "dir/deep/n", "locked")),
    *("mv a z", "mv a dir/z", "mv dir new", "rm a", "rm -r dir/deep", "chmod +x a", "true"),
    *("mkdir -p n/o; echo > n/o/x", "rm -r dir; echo > dir", "rm a; mkdir a; echo > a/x"),
    *("echo > .gitattributes", "echo > m; rm dos"),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("NIGHTCREW_TEST_SEEDS", 2))))
def test_a_squashed_stack_differs_only_in_having_one_commit(changes, seed):
    random, candidates = Random(seed), changes.made_by(*SCRIPTS)
    for _ in range(25):
        chosen = random.sample(candidates, random.randint(2, 8))
        whole, squashed = changes.stack(chosen), changes.stack(chosen, squash=True)

        assert changes.tree_of(squashed.head) == changes.tree_of(whole.head)
        assert (squashed.conflicts, squashed.redundant) == (whole.conflicts, whole.redundant)
        assert squashed.commits == tuple((task, squashed.head) for task, _ in whole.commits)
        assert f"parent {changes.base}" in str(
            changes.cache.objects.read(bytes.fromhex(squashed.head))
        )


def test_squashing_again_diffs_nothing_and_writes_each_folder_once(changes, monkeypatch):
    candidates = changes.made_by(*(f"echo > dir/new-{number}" for number in range(8)))
    changes.stack(candidates, squash=True)
    objects, written = changes.cache.objects, []
    write = objects.write
    monkeypatch.setattr(caches, "edits", None)
    monkeypatch.setattr(
        objects, "write", lambda kind, data: written.append(kind) or write(kind, data)
    )

    assert len(changes.stack(candidates[1:], squash=True).commits) == 7
    assert written == ["tree", "tree", "commit"]
