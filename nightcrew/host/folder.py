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


@dataclass(frozen=True, slots=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, repository: Repository, name: str) -> "RunFolder":
        return cls(repository_folder(repository) / slug(name))

    @classmethod
    def all(cls, repository: Repository | None = None) -> list["RunFolder"]:
        """The runs that have a store, the one last run first."""
        pattern = f"{repository_folder(repository).name if repository else '*'}/*/bus"
        found = [cls(store.parent) for store in (home() / "runs").glob(pattern)]
        return sorted(found, key=lambda folder: -(folder.path / "name").stat().st_mtime)

    @classmethod
    def named(cls, name: str) -> list["RunFolder"]:
        """The runs of this name that have a store, in any repository."""
        return [cls(store.parent) for store in (home() / "runs").glob(f"*/{slug(name)}/bus")]

    @property
    def key(self) -> str:
        """Tells the run from those of its name in other repositories. It is safe in a URL."""
        return f"{self.path.parent.name}.{self.path.name}"

    @property
    def store(self) -> Path:
        return self.path / "bus"

    @property
    def name(self) -> str:
        return (self.path / "name").read_text(encoding="utf-8")

    @property
    def git_dir(self) -> Path:
        return Path(os.fsdecode((self.path / "repository").read_bytes()))

    def is_claimed(self) -> bool:
        """`run` takes this lock before it waits for the store, and tries for it for a second."""
        try:
            held = files.try_lock(self.path / "run.lock")
        except FileNotFoundError:
            return False
        if held:
            held.close()
        return held is None

    def create(self, repository: Repository, name: str) -> None:
        (self.path / "logs").mkdir(parents=True, exist_ok=True)
        files.replace_with(self.path / "name", name.encode())
        files.replace_with(self.path / "repository", bytes(repository.git_dir))

    def set_aside(self) -> Path:
        """Keep the store under another name, where no command finds it."""
        return self.store.rename(self.path / f"bus-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
