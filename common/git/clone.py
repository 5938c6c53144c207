"""The bare copy that stands in for the user's repository under `repo.url`."""

import hashlib
from pathlib import Path

from common.base import files
from common.base.errors import NightcrewError
from common.git.command import GitError, as_the_user, clones, git
from common.git.remote import without_login
from common.git.repository import Repository

_DEFAULT = "refs/heads/HEAD-of-origin"
# Pruning comes first, so a branch can give way to a folder of its name. Result branches are in
# refs/heads, where nothing is pruned.
_FETCH = ("fetch", "--quiet", "--prune", "--no-tags", "--update-shallow", "--no-recurse-submodules")
_MIRRORED = ("+refs/heads/*:refs/remotes/*", "+refs/tags/*:refs/tags/*")


def clone_of(url: str, *, update: bool) -> Repository:
    folder = clones() / hashlib.sha256(url.encode()).hexdigest()[:12]
    if update or not any(folder.glob("objects/*/*")):
        folder.mkdir(parents=True, exist_ok=True)
        with files.lock(folder / "nightcrew.lock"):
            _update(folder, url)
    return Repository(folder, url)


def _update(folder: Path, url: str) -> None:
    def run(*args: str) -> None:
        git(*args, env=as_the_user(folder, url), cwd=folder)

    run("init", "--quiet", "--bare", "--template=", "--object-format=sha1")
    run("symbolic-ref", "HEAD", _DEFAULT)
    try:
        try:
            run(*_FETCH, "--", url, f"+HEAD:{_DEFAULT}", *_MIRRORED)
        except GitError as error:
            if "couldn't find remote ref HEAD" not in str(error):
                raise
            # Its default branch is gone, and repo.base may name another.
            run(*_FETCH, "--", url, *_MIRRORED)
            run("update-ref", "-d", _DEFAULT)
    except GitError as error:
        cause = without_login(str(error).partition(f"{folder}: ")[2].replace(url, "repo.url"), url)
        raise NightcrewError(f"Cannot fetch repo.url: {cause}\nCorrect repo.url.") from None
