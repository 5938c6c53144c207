"""Repositories as people have them."""

import os

import pytest

from tests.project import Project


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
def test_a_submodule_is_there_to_read_and_keeps_its_commit(project, kind):
    library = Project(project.folder, "library")
    pinned = library.commit({"lib": "from the library\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.root, "vendor/lib")
    project.numbered(1)
    project.mission(
        worker={"command": "git status && git diff && cat vendor/lib/lib > {paths}"},
        judge={"gate": "test -s vendor/lib/lib"},
        sandbox={"kind": kind},
    )

    project.run()

    assert project.on_branch("f01.txt") == "from the library"
    assert project.git("rev-parse", f"{project.branch}:vendor/lib") == pinned
    project.git("submodule", "deinit", "--all")
    assert "git submodule update --init" in project.cli("check", code=2).err


def test_sha256_repositories_are_refused_with_their_cause(project):
    project.root = project.folder / "modern"
    project.root.mkdir()
    project.git("init", "--quiet", "--object-format=sha256")
    project.numbered(1)
    project.mission()

    assert "SHA-256" in project.run(code=2).err
