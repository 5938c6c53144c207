"""Which runs on shared buses this clone has submitted or joined, and with what mission."""

import hashlib
import socket

import msgspec
from msgspec.structs import replace

from common.base import files
from common.domain.mission.run_spec import RunSpec
from common.domain.state.campaign import campaign_of
from common.git.repository import Repository
from nightcrew.host.folder import RunFolder, slug


def stem_of(name: str, origin: str) -> str:
    return f"{slug(name)}-{slug('', origin)[-8:]}"


def stem_in(run: str) -> str:
    """On a shared bus a run's id is a stem, and a number that `--fresh` counts up."""
    return run.rpartition("-")[0]


def number_in(run: str) -> int:
    return int(run.rpartition("-")[2])


def generations(runs: list[str], stem: str) -> list[int]:
    return sorted(number_in(run) for run in runs if stem_in(run) == stem)


def named_on(runs: list[str], name: str | None) -> list[str]:
    """The runs of a mission's name, or of any, that no `--fresh` has replaced.

    Those of a campaign are left out, since the name is the campaign's.
    """
    prefix = f"{slug(name)}-" if name else ""
    stems = {stem_in(run) for run in runs if run.startswith(prefix) and not campaign_of(run)}
    return sorted(f"{stem}-{generations(runs, stem)[-1]}" for stem in stems)


def mission_digest(run_spec: RunSpec) -> str:
    """The same in every clone, however it spells its base."""
    mission = replace(run_spec.mission, repo=replace(run_spec.mission.repo, base="HEAD"))
    told = (mission, run_spec.documents, run_spec.listed)
    return hashlib.sha256(msgspec.json.encode(told, order="sorted")).hexdigest()[:16]


class Submissions:
    def __init__(self, folder: RunFolder, *unrecorded: str) -> None:
        self._path, self._unrecorded = folder.path / "submitted.json", unrecorded

    @classmethod
    def of(cls, repository: Repository, name: str) -> "Submissions":
        # A run of format 1 has no record here. Its id was made from the clone that submitted it.
        unrecorded = stem_of(name, f"{socket.gethostname()}:{repository.git_dir}")
        return cls(RunFolder.of(repository, name), unrecorded)

    def latest_among(self, runs: list[str]) -> str | None:
        """The newest run of the stem that this clone last had to do with."""
        for stem in (*reversed(self._read()), *self._unrecorded):
            if numbers := generations(runs, stem):
                return f"{stem}-{numbers[-1]}"
        return None

    def digest_for(self, run: str) -> str | None:
        """Of the mission that this clone had when it last submitted or joined the run."""
        return self._read().get(stem_in(run))

    def note(self, run: str, digest: str) -> None:
        others = {stem: known for stem, known in self._read().items() if stem != stem_in(run)}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        files.replace_with(self._path, msgspec.json.encode(others | {stem_in(run): digest}))

    def _read(self) -> dict[str, str]:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, str])
        except FileNotFoundError:
            return {}
