"""Fills the folders of a worktree's submodules from the user's checkout.

A submodule's own `.git` leads into the user's repository, which commands cannot see, and git gives
up on a worktree that holds such a dead end. So it gets a throwaway in its place.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from common.base.errors import NightcrewError
from common.git import guest, untrusted
from common.git.cache import Cache
from common.git.command import git, private
from common.git.history import history_of
from common.git.objects import SUBMODULE
from common.git.repository import Repository

_TOP = Path("/")


def to_carry(cache: Cache, commit: str, checkout: Path, carry: tuple[str, ...]) -> tuple[str, ...]:
    """`carry`, with what each submodule holds in its place, if `commit` has it at that version."""
    paths: list[str] = []
    for name in carry:
        source = checkout / name
        if not (source / ".git").exists():
            paths.append(name)
        elif (entry := cache.entry(commit, name)) is None:
            # A submodule that was removed, or a repository that the mission carries.
            paths += [name] * (source / ".git").is_dir()
        elif entry.mode == SUBMODULE and _is_at(source, entry.sha):
            # The sandbox would show what a link leads to, so `furnish` copies links.
            inner = (path for path in sorted(source.iterdir()) if not path.is_symlink())
            paths += (f"{name}/{path.name}" for path in inner if path.name != ".git")
    return tuple(paths)


def furnish(cache: Cache, folder: Path, source: Path, commit: bytes) -> None:
    """Put into the empty `folder` what `to_carry` leaves out of the submodule at `source`.

    After a bump that is every file, so that the gate never judges it by the old version. The
    folder stays empty if the user's copy lacks the commit.
    """
    if (git_dir := untrusted.git_dir_of(_TOP, _from_top(source))) is None:
        return
    with suppress(NightcrewError):
        if _is_at(source, commit):
            for link in filter(Path.is_symlink, source.iterdir()):
                (folder / link.name).symlink_to(link.readlink())
        else:
            _check_out(folder, f"/{os.fsdecode(git_dir)}/objects", commit.hex())
        shutil.copytree(_throwaway(cache, source, commit.hex()), folder / ".git")


def _check_out(folder: Path, objects: str, commit: str) -> None:
    with tempfile.TemporaryDirectory(prefix="nightcrew-submodule-") as own:
        Path(own, "refs").mkdir()
        Path(own, "HEAD").write_text("ref: refs/heads/unused\n")
        env = private(Path(own)) | {"GIT_WORK_TREE": str(folder), "GIT_OBJECT_DIRECTORY": objects}
        git("read-tree", "--reset", "-u", commit, env=env, cwd=folder)


def _throwaway(cache: Cache, source: Path, commit: str) -> Path:
    """A git directory that is clean at `commit`, made once for each run on a host.

    It knows history and tags but no contents, so it is small, and an attempt to check out another
    version over the read-only files fails before it has changed anything.
    """
    made = cache.path / f"submodule-{commit}"
    if made.exists():
        return made
    repository = Repository(source)
    history = history_of(repository, commit)
    shallow = "".join(f"{cut}\n" for cut in history.shallow).encode()
    wanted = [*history.commits, *history.bare, *repository.trees(commit)]
    with tempfile.TemporaryDirectory(dir=cache.path) as folder:
        draft = Path(folder, ".git")
        run = partial(git, env=private(draft), cwd=draft.parent)
        likeness = guest.GuestSettings(history.tags, repository.abbreviation(commit))
        guest.make(draft, cache, b"*\n", shallow, likeness)
        (draft / "HEAD").write_text(f"{commit}\n")
        with tempfile.TemporaryFile(buffering=0, dir=folder) as pack:
            repository.pack([], pack, bare=wanted)
            pack.seek(0)
            run("index-pack", "--stdin", feed=pack)
        run("read-tree", commit)
        run("update-index", "--assume-unchanged", "-z", "--stdin", feed=run("ls-files", "-z"))
        # Another job may have been quicker.
        with suppress(OSError):
            draft.rename(made)
    return made


def _is_at(source: Path, commit: bytes) -> bool:
    """A HEAD that only git can read was checked when the run began."""
    return untrusted.head(_TOP, _from_top(source)) in (commit, None)


def _from_top(path: Path) -> bytes:
    return os.path.realpath(bytes(path))[1:]
