"""How a person last started a run on this machine, which is how the dashboard continues it."""

import dataclasses
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from common.base import files
from common.domain.mission.mission import Mission
from common.sandbox import environment
from nightcrew.host.folder import RunFolder
from nightcrew.project.inputs.fingerprint import fingerprint

# It lies in the store, so that it is set aside, put back and removed with the run's log.
_NAME = "launch.json"


@dataclass(frozen=True, slots=True)
class Launch:
    file: str
    cwd: str
    workers: int
    fingerprint: str
    # PATH and the other variables that choose the tools of a gate. They hold no secret.
    toolchain: dict[str, str]
    # Those in `sandbox.env` that were set. Their values may be secret, and are not kept.
    variables: list[str]
    at: float = 0.0
    # What went wrong at the end and is not in the log, such as a branch that was not pushed.
    trouble: str | None = None

    @classmethod
    def here(cls, file: Path, mission: Mission, workers: int) -> Self:
        named = [name for name in mission.sandbox.env if name in os.environ]
        toolchain = environment.inherited(())
        return cls(str(file.absolute()), os.getcwd(), workers, fingerprint(file), toolchain, named)

    @classmethod
    def of(cls, folder: RunFolder) -> Self | None:
        """A run that a schedule started has none."""
        try:
            return cls(**json.loads((folder.store / _NAME).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def record(self, folder: RunFolder, trouble: str | None = None) -> None:
        dataclasses.replace(self, at=time.time(), trouble=trouble)._write(folder)

    def _write(self, folder: RunFolder) -> None:
        files.replace_with(folder.store / _NAME, json.dumps(dataclasses.asdict(self)).encode())

    def environment(self) -> dict[str, str]:
        """This process's, with the tools that the run had."""
        own = environment.inherited(())
        return {k: v for k, v in os.environ.items() if k not in own} | self.toolchain


def note_reload(folder: RunFolder, file: Path) -> None:
    """A person has given the run this version of its mission."""
    if launch := Launch.of(folder):
        file = file.absolute()
        dataclasses.replace(launch, file=str(file), fingerprint=fingerprint(file))._write(folder)
