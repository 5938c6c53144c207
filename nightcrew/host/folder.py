"""Where this machine keeps what it knows of each repository and each run."""

import hashlib
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from common.base import files
from common.base.home import home
from common.git.repository import Repository


def slug(name: str, *identity: str | Path) -> str:
    """A word that is safe in a path and in a subject: readable, and then unique."""
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, (name, *identity)))).hexdigest()
    return f"{re.sub('[^A-Za-z0-9]+', '-', name).strip('-')[:40] or 'run'}-{digest[:8]}"


def repository_folder(repository: Repository) -> Path:
    git_dir = repository.git_dir
    name = git_dir.parent.name if git_dir.name == ".git" else git_dir.name
    return home() / "runs" / slug(name, git_dir)


# In the folder of a campaign's run, in place of a store: the campaign's folder and the run's id.
_MEMBER = "campaign"


@dataclass(frozen=True, slots=True)
class RunFolder:
    """A campaign has one too, with the store of all its runs."""

    path: Path

    @classmethod
    def of(cls, repository: Repository, name: str) -> "RunFolder":
        return cls(repository_folder(repository) / slug(name))

    @classmethod
    def of_campaign(cls, file: Path, name: str) -> "RunFolder":
        return cls(home() / "campaigns" / slug(name, file.parent.resolve()))

    @classmethod
    def all(cls, repository: Repository | None = None) -> list["RunFolder"]:
        """The runs that have a store, the one last run first."""
        found = cls._matching(f"{repository_folder(repository).name if repository else '*'}/*")
        return sorted(found, key=lambda folder: -(folder.path / "name").stat().st_mtime)

    @classmethod
    def named(cls, name: str) -> list["RunFolder"]:
        """The runs of this name that have a store, in any repository."""
        return cls._matching(f"*/{slug(name)}")

    @classmethod
    def campaigns(cls) -> list["RunFolder"]:
        """Those that have a store, the one last run first."""
        found = [cls(store.parent) for store in (home() / "campaigns").glob("*/bus")]
        return sorted(found, key=lambda folder: -(folder.path / "name").stat().st_mtime)

    @classmethod
    def _matching(cls, pattern: str) -> list["RunFolder"]:
        found = (cls(path) for path in (home() / "runs").glob(pattern))
        return [folder for folder in found if folder.store.exists()]

    @property
    def key(self) -> str:
        """Tells the run from those of its name in other repositories. It is safe in a URL."""
        return f"{self.path.parent.name}.{self.path.name}"

    @property
    def is_campaign(self) -> bool:
        return self.path.parent == home() / "campaigns"

    @property
    def owner(self) -> "RunFolder":
        """The folder that has the run's store, its locks and its processes' logs."""
        return RunFolder(home() / "campaigns" / found[0]) if (found := self._member()) else self

    @property
    def member_id(self) -> str | None:
        """The run's id, if its store has other runs too."""
        return found[1] if (found := self._member()) else None

    def _member(self) -> list[str]:
        try:
            return (self.path / _MEMBER).read_text().split()
        except (FileNotFoundError, NotADirectoryError):
            return []

    def join(self, campaign: "RunFolder", run: str) -> None:
        files.replace_with(self.path / _MEMBER, f"{campaign.path.name} {run}".encode())

    def leave(self) -> None:
        (self.path / _MEMBER).unlink(missing_ok=True)

    @property
    def store(self) -> Path:
        return self.owner.path / "bus"

    @property
    def name(self) -> str:
        return (self.path / "name").read_text(encoding="utf-8")

    @property
    def git_dir(self) -> Path:
        return Path(os.fsdecode((self.path / "repository").read_bytes()))

    def is_claimed(self) -> bool:
        """`run` takes this lock before it waits for the store, and tries for it for a second."""
        try:
            held = files.try_lock(self.owner.path / "run.lock")
        except FileNotFoundError:
            return False
        if held:
            held.close()
        return held is None

    def create(self, repository: Repository | None, name: str) -> None:
        (self.path / "logs").mkdir(parents=True, exist_ok=True)
        files.replace_with(self.path / "name", name.encode())
        if repository:
            files.replace_with(self.path / "repository", bytes(repository.git_dir))

    def set_aside(self) -> Path:
        """Keep the store under another name, where no command finds it."""
        return self.store.rename(self.path / f"bus-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
