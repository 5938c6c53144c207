"""The copy of `repo.url` follows the remote, whatever happens there and however git is set up."""

import pytest

from common.base.errors import NightcrewError
from common.git.clone import clone_of
from common.git.history import history_of

pytestmark = pytest.mark.usefixtures("as_the_user")

EVENTS = [
    "branch topic; tag v1; tag rc; tag gone",
    "branch -m topic topic/next; tag -d rc gone; tag rc/1",
    "branch -m topic/next topic; commit --allow-empty -m More; tag -f v1",
    "commit --amend --allow-empty -m Rewritten",
    "branch -m main trunk; branch main/old HEAD~; branch nightcrew",
    "switch --orphan unrelated; commit --allow-empty -m Anew; branch -D trunk",
]
SETTINGS = """
[safe]
bareRepository = explicit
[init]
defaultBranch = nightcrew
templateDir = {folder}/template
defaultObjectFormat = sha256
[core]
autocrlf = true
logAllRefUpdates = always
[transfer]
fsckObjects = true
[fetch]
fsckObjects = true
prune = false
pruneTags = true
recurseSubmodules = true
writeCommitGraph = true
[submodule]
recurse = true
[clone]
defaultRemoteName = upstream
[url "file://{folder}/"]
insteadOf = work:
[includeIf "hasconfig:remote.*.url:work:*"]
path = {folder}/work-settings
"""


@pytest.mark.parametrize("configured", [False, True])
def test_the_copy_has_the_remotes_branches_and_tags_after_every_event(project, configured):
    first, url = project.commit({"a": "a\n"}), f"file://{project.root}"
    if configured:
        url = "work:repo"
        (project.folder / "template").mkdir()
        (project.folder / "template/config").write_text("[core]\nbare = false\n")
        (project.folder / "work-settings").write_text("[user]\nname = Work\nemail = w@x\n")
        (project.folder / "user/.gitconfig").write_text(SETTINGS.format(folder=project.folder))
    clone_of(url, update=True).move_branch("nightcrew/job", first, None)

    for event in EVENTS:
        for command in event.split("; "):
            project.git(*command.split())
        copy = clone_of(url, update=True)

        listing = ("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/tags")
        mirrored = project.git("--git-dir", copy.root, *listing, "refs/remotes")
        assert mirrored == project.git(*listing, "refs/heads"), event
        assert copy.commit("HEAD") == project.git("rev-parse", "HEAD"), event

    assert copy.branch("nightcrew/job") == first
    assert [tag.name for tag in history_of(copy, first).tags] == ["rc/1"]
    assert (copy.identity()[0] == "Work <w@x>") == configured


def test_a_remote_whose_default_branch_is_gone_still_gives_its_others(project):
    commit = project.commit({"a": ""})
    clone_of(str(project.root), update=True)
    project.git("symbolic-ref", "HEAD", "refs/heads/gone")

    copy = clone_of(str(project.root), update=True)

    assert (copy.commit("HEAD"), copy.commit("main")) == (None, commit)


def test_a_remote_that_was_away_is_named_and_works_once_it_is_back(project):
    commit, later = project.commit({"a": ""}), project.folder / "later"
    with pytest.raises(NightcrewError, match=r"Cannot fetch repo\.url"):
        clone_of(str(later), update=True)
    project.git("clone", "--bare", "--depth=1", f"file://{project.root}", later)

    assert clone_of(str(later), update=False).commit("HEAD") == commit
