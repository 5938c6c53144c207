"""Git and the version plug-ins answer in a worktree as they do in the checkout."""

import subprocess
import sys

import pytest

from common.git import history
from common.git.guest import GuestSettings
from common.git.history import history_of
from common.git.repository import Repository
from common.git.worktree import Worktree

pytestmark = pytest.mark.usefixtures("as_the_user")

DESCRIBE = "git describe --dirty; git describe --tags --long; git describe --tags --match 'v*'"
VERSION = f"{sys.executable} -W ignore -m setuptools_scm"


@pytest.fixture
def answers(project, cache, base, tmp_path):
    """What a script prints in the checkout, and in a worktree."""

    def answers(script):
        commit, repository = base({}), Repository(project.root)
        tree = Worktree(cache, tmp_path / "slot")
        tree.likeness = GuestSettings(
            history_of(repository, commit).tags, repository.abbreviation(commit)
        )
        tree.reset(commit, keep_ignored=False)
        return [
            subprocess.check_output(["sh", "-ec", script], cwd=root, env=project.env, text=True)
            for root in (project.root, tree.root)
        ]

    return answers


def test_a_tag_120_commits_back_gives_the_checkouts_version(project, answers):
    project.commit({"pyproject.toml": "[project]\nname = 'x'\n[tool.setuptools_scm]\n"})
    project.grow(30)
    project.git("tag", "-am", "Release", "v1.2.0")
    project.grow(119)
    project.git("config", "core.abbrev", "11")

    outside, inside = answers(f"{DESCRIBE}; {VERSION}")

    assert inside == outside
    assert "1.2.1.dev120+g" in inside
    assert len(history_of(Repository(project.root), "HEAD").commits) < 125


def test_merges_and_tags_of_other_kinds_and_packages_are_counted_alike(project, answers):
    project.numbered(1)
    project.git("tag", "parser/v0.3.0")
    project.grow(60)
    project.git("branch", "side")
    project.grow(20)
    project.git("tag", "-am", "Release", "v2.0")
    project.git("tag", "-am", "A tag of a tag", "signed-off", "v2.0")
    project.git("tag", "a-file", "HEAD:f01.txt")
    project.grow(130, "side")
    project.git("merge", "--quiet", "--strategy=ours", "--no-edit", "side")
    project.grow(3)
    project.git("tag", "nightly")

    outside, inside = answers(
        "git describe --match 'v*'; git describe --tags; git describe --tags --match 'parser/*'; "
        "git diff --stat v2.0"
    )

    assert inside == outside
    assert inside.startswith("v2.0-135-g")


def test_a_version_with_no_tag_counts_the_whole_history(project, answers):
    project.commit({"pyproject.toml": "[project]\nname = 'x'\n[tool.setuptools_scm]\n"})
    project.grow(110)

    outside, inside = answers(VERSION)

    assert inside == outside
    assert ".dev112+g" in inside


def test_a_partial_clone_is_described_without_a_download(project, answers):
    project.numbered(1)
    project.git("tag", "-am", "Release", "v1.0")
    project.grow(5)
    project.git("config", "uploadpack.allowFilter", "true")
    copy = project.folder / "copy"
    project.git("clone", "--filter=blob:none", f"file://{project.root}", copy)
    project.root.rename(project.folder / "unreachable")
    project.root = copy

    outside, inside = answers(DESCRIBE)

    assert inside == outside


def test_history_stays_short_with_no_tag_or_one_out_of_reach(project, monkeypatch):
    first = project.commit({"a": ""})
    project.grow(150)
    repository = Repository(project.root)
    assert len(history_of(repository, "HEAD").commits) == 100

    project.git("tag", "v1.0", first)
    monkeypatch.setattr(history, "MOST_COMMITS", 120)
    found = history_of(repository, "HEAD")
    assert (len(found.commits), found.tags, found.out_of_reach) == (100, (), ("v1.0",))
