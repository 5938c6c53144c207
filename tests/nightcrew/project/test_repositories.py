"""Repositories as people have them."""

import os
import re

import pytest

from common.git.repository import Repository
from tests.project import Project

LOCAL = ("-c", "protocol.file.allow=always")


def test_every_kind_of_file_and_edit_lands_exactly(project):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "0" * 64 + "\nsize 9\n"
    latin = os.fsdecode(b"dir/caf\xe9")
    project.commit({"never.normalised": b"a\r\n"})
    project.git("update-index", "--assume-unchanged", "never.normalised")
    project.commit(
        {
            ".gitattributes": "never.* text\n*.bat text eol=crlf\n*.psd filter=lfs -text\n",
            "run.bat": "old\n",
            "dos": b"old\r\n",
            "binary": b"\0old\xff",
            "art.psd": pointer,
            "script": "",
            "gone": "",
            "before": "moved\n",
            latin: b"old \xe9\n",
        }
    )
    project.git("config", "filter.lfs.required", "true")
    project.git("config", "filter.lfs.smudge", "false")
    project.git("config", "filter.lfs.clean", "cat")
    command = (
        "LC_ALL=C sed -i s/old/new/ run.bat dos binary dir/*; chmod +x script; rm gone; "
        "mv before after; ln -s after link"
    )
    project.mission(
        planner=project.task_file({"title": "Everything"}),
        worker={"command": command},
        judge={"gate": "grep -q \"$(printf '\\r')\" run.bat"},
    )

    done = project.run()

    assert "Git LFS" in done.err
    assert project.on_branch("never.normalised") == "a\r"
    blobs = ("run.bat", "dos", "binary", "art.psd", "after", latin)
    assert [os.fsencode(project.on_branch(name)) for name in blobs] == [
        b"new",
        b"new\r",
        b"\0new\xff",
        pointer.strip().encode(),
        b"moved",
        b"new \xe9",
    ]
    modes = project.git("ls-tree", project.branch, "script", "link", "gone", "before").split("\n")
    assert [line[:6] for line in modes] == ["120000", "100755"]
    assert "caf" in project.cli("show", "t1").out


def test_a_task_for_a_name_that_is_not_utf8_is_refused_with_its_cause(project):
    project.commit({os.fsdecode(b"caf\xe9.txt"): "old\n"})
    project.mission()

    assert "not UTF-8" in project.run(code=2).err


def test_the_users_git_settings_and_environment_change_nothing(project):
    project.commit({"mono/pkg/a.txt": "old\n", "other.txt": "old\n"})
    project.git("switch", "--quiet", "--detach")
    trap = project.folder / "hooks/trap"
    trap.parent.mkdir()
    trap.write_text(f"#!/bin/sh\ntouch {project.shared}/sprung\nexit 1\n")
    trap.chmod(0o755)
    for hook in ("reference-transaction", "pre-commit", "post-checkout", "post-index-change"):
        (trap.parent / hook).symlink_to(trap)
    project.mission(planner={"glob": "mono/pkg/*.txt"})
    (project.root / "nightcrew.toml").rename(project.root / "mono/pkg/nightcrew.toml")
    settings = project.folder / "user/.gitconfig"
    settings.write_text(
        f"[commit]\ngpgsign = true\n[gpg]\nprogram = {trap}\n[user]\nuseConfigOnly = true\n"
        f"[core]\nhooksPath = {trap.parent}\nfsmonitor = {trap}\nautocrlf = true\n"
        "[color]\nui = always\n[log]\nshowSignature = true\n"
    )
    elsewhere = Project(project.folder, "elsewhere")
    elsewhere_before = elsewhere.fingerprint()
    stray = {
        name: str(elsewhere.root / ".git" / part)
        for name, part in (
            ("GIT_DIR", ""),
            ("GIT_INDEX_FILE", "index"),
            ("GIT_OBJECT_DIRECTORY", "objects"),
        )
    }

    project.run(cwd=project.root / "mono/pkg", env=stray | {"GIT_WORK_TREE": str(elsewhere.root)})

    settings.unlink()
    assert (project.on_branch("mono/pkg/a.txt"), project.on_branch("other.txt")) == ("new", "old")
    assert project.git("log", "-1", "--format=%an", project.branch) == "nightcrew"
    assert project.git("branch", "--show-current") == ""
    assert elsewhere.fingerprint() == elsewhere_before
    assert not (project.shared / "sprung").exists()


@pytest.mark.parametrize("shape", ["shallow", "partial", "linked"])
def test_clones_and_linked_worktrees_work(project, shape):
    project.commit({"f01.txt": "older\n"})
    project.numbered(1)
    project.git("config", "uploadpack.allowFilter", "true")
    copy, url = project.folder / "copy", f"file://{project.root}"
    project.git(
        *{
            "shallow": ("clone", "--depth=1", url, copy),
            "partial": ("clone", "--filter=blob:none", url, copy),
            "linked": ("worktree", "add", "--detach", copy),
        }[shape]
    )
    project.root = copy
    project.mission(judge={"gate": "git log --stat && git status"})

    project.run()

    assert project.on_branch("f01.txt") == "new"
    assert project.git("fsck", "--no-dangling") == ""


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
def test_a_submodule_is_there_to_read_and_git_works_beside_it_and_in_it(project, kind):
    inner, library = Project(project.folder, "inner"), Project(project.folder, "library")
    inner.commit({"deep": "deep\n"})
    library.git(*LOCAL, "submodule", "add", inner.root, "nested")
    library.commit({"lib": "older\n"})
    library.git("tag", "v1")
    pinned = library.commit({"lib": "from the library\n", "dir/file": ""})
    project.git(*LOCAL, "submodule", "add", library.root, "vendor/lib")
    project.git(*LOCAL, "submodule", "update", "--init", "--recursive")
    project.numbered(1)
    command = (
        'set -e; git submodule update --init; test -z "$(git status -s)"; '
        "git -C vendor/lib checkout v1 && exit 1; "
        "cat vendor/lib/lib vendor/lib/nested/deep > {paths}; "
        "git -C vendor/lib describe --tags >> {paths}; git stash -u; git stash pop; git add -A"
    )
    project.mission(
        worker={"command": command},
        judge={"gate": "test -s vendor/lib/lib"},
        sandbox={"kind": kind},
    )

    project.run()

    assert project.on_branch("f01.txt") == f"from the library\ndeep\nv1-1-g{pinned[:7]}"
    assert project.git("diff", "--name-only", "main", project.branch) == "f01.txt"
    project.git("submodule", "deinit", "--all")
    assert "git submodule update --init" in project.cli("check", code=2).err


def test_edits_of_the_index_land_and_the_gate_sees_a_submodule_at_its_new_commit(project):
    library = Project(project.folder, "library")
    bumped = library.commit({"lib": "bumped\n"})
    library.commit({"lib": "pinned\n"})
    project.git(*LOCAL, "submodule", "add", library.root, "vendor")
    project.commit({"a.old": "a\n", "script": "", "local": "", "dos": "d\r\n", "real.md": "old\n"})
    (project.root / "link.md").symlink_to("real.md")
    project.commit({".gitignore": "*.gen\n"})
    commands = {
        "rename": "mv a.old a.gen && git add -f a.gen",
        "mode": "git update-index --chmod=+x script",
        "untrack": "git rm --cached local",
        "ends": "echo 'dos text' > .gitattributes; git add --renormalize .",
        "bump": f"git update-index --cacheinfo 160000,{bumped},vendor",
        "links": "sed -i s/old/new/ {paths}",
        "clone": "git init -q inner; git -C inner -c user.name=a -c user.email=a@b commit "
        "--allow-empty -m x; echo > beside",
    }
    tasks = ({"id": i, "title": i, "paths": ["*.md"] * (i == "links")} for i in commands)
    cases = " ".join(f"{name}) {command};;" for name, command in commands.items())
    seen = f"echo $(git rev-parse HEAD:vendor) $(cat vendor/lib) >> {project.shared}/trace"
    project.mission(
        planner=project.task_file(*tasks),
        worker={"command": f"case $NIGHTCREW_TASK_ID in {cases} esac", "attempts": 1},
        judge={"gate": seen},
    )

    done = project.run(code=1)

    assert [name for name, state in done.states.items() if state != "accepted"] == ["clone"]
    assert "inner is a repository of its own" in done.err
    landed = project.git("diff", "--raw", "--no-renames", "main", project.branch).split("\n")
    assert [(row.split()[1], *row.split()[4:]) for row in landed] == [
        ("100644", "A", ".gitattributes"),
        ("100644", "A", "a.gen"),
        ("000000", "D", "a.old"),
        ("100644", "M", "dos"),
        ("000000", "D", "local"),
        ("100644", "M", "real.md"),
        ("100755", "M", "script"),
        ("160000", "M", "vendor"),
    ]
    assert (project.on_branch("dos"), project.on_branch("real.md")) == ("d", "new")
    assert set(project.trace()) == {
        f"{library.git('rev-parse', 'HEAD')} pinned",
        f"{bumped} bumped",
    }


def test_a_change_that_would_break_a_file_in_lfs_is_refused_and_a_move_lands(project):
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.csv")
    project.commit({"edited.csv": "1\n", "raw.csv": "2\n", "moved.csv": "3\n"})
    command = (
        "case $NIGHTCREW_TASK_ID in t1) sed -i 's/size 2/size 3/' {paths};; t2) echo 4 > {paths};; "
        "*) rm moved.csv && git checkout moved.csv && git mv moved.csv new.csv;; esac; git add -A"
    )
    tasks = [{"title": name, "paths": [f"{name}.csv"]} for name in ("edited", "raw")]
    project.mission(
        planner=project.task_file(*tasks, {"title": "move", "paths": ["moved.csv", "new.csv"]}),
        worker={"command": command, "attempts": 1},
    )

    done = project.run(code=1)

    assert "edited.csv points to a Git LFS object that cannot be delivered" in done.err
    assert "raw.csv is in Git LFS, and the change makes it no valid pointer" in done.err
    project.git("switch", "--quiet", project.branch)
    files = {path.name: path.read_text() for path in project.root.glob("*.csv")}
    assert files == {"edited.csv": "1\n", "raw.csv": "2\n", "new.csv": "3\n"}


def test_a_url_works_where_git_opens_only_named_bare_repositories(project):
    project.numbered(1)
    project.mission(repo={"url": f"file://{project.root}", "push": True})
    project.git("config", "--global", "safe.bareRepository", "explicit")
    people = {
        "AUTHOR_NAME": "Ann",
        "AUTHOR_EMAIL": "a@x",
        "COMMITTER_NAME": "Co",
        "COMMITTER_EMAIL": "c@x",
    }

    done = project.run(env={f"GIT_{key}": value for key, value in people.items()})

    assert project.git("log", "-1", "--format=%an %ae %cn %ce", project.branch) == "Ann a@x Co c@x"
    advice = re.search(r"git (\S+ \S+) log", done.err)[1]
    assert project.git(*advice.split(), "show", f"{project.branch}:f01.txt") == "new"


def test_a_branch_called_nightcrew_is_moved_by_the_command_that_the_error_gives(project):
    project.numbered(1)
    project.mission()
    project.git("branch", "nightcrew")
    project.git("branch", "nightcrew-1")

    said = project.cli("run", code=2).err

    assert "another name" not in said
    project.git(*re.search(r"git (branch .*)", said)[1].split())
    assert Repository(project.root).branch_in_the_way(project.branch) is None


def test_sha256_repositories_are_refused_with_their_cause(project):
    project.root = project.folder / "modern"
    project.root.mkdir()
    project.git("init", "--quiet", "--object-format=sha256")
    project.numbered(1)
    project.mission()

    assert "SHA-256" in project.run(code=2).err
