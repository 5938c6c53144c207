"""Asks the forge about pull requests when a person presses the button, and keeps its answers."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

import msgspec

from common.domain.mission.run_spec import RunSpec
from nightcrew.delivery.forge.links import Link
from nightcrew.host.folder import RunFolder
from nightcrew.project.launch import Launch
from nightcrew.views.text.campaign import Facts


async def ask(run_spec: RunSpec, links: Sequence[Link], folder: RunFolder | None) -> list[Facts]:
    """With no `folder`, the run is on a shared bus."""
    # The HTTP client is slow to load.
    from nightcrew.runs.forge_progress import ask_forge

    launch = Launch.of(folder) if folder else None
    found = await ask_forge(run_spec, links, launch.file if launch else None, shared_bus=not folder)
    return [msgspec.structs.asdict(one) for one in found]


def shown(pull: Facts) -> Facts:
    """`href` is set only for an address that is safe as a link."""
    is_web = pull["url"].lower().startswith(("https://", "http://"))
    return pull | {"href": pull["url"] if is_web else None}


class ForgeAnswers:
    """For a campaign. One repository is asked about at a time, as the forges' limits want."""

    def __init__(self) -> None:
        # By repository: the links that were asked about, and the answer.
        self._answers: dict[str, tuple[list[Facts], list[Facts]]] = {}
        self._task: asyncio.Task[None] | None = None
        self._at: float | None = None
        self._left = 0

    def progress(self) -> dict[str, Any]:
        return {"left": self._left, "at": self._at}

    def applied_to(self, row: Facts) -> Facts:
        """An answer holds until a delivery records something else."""
        links, answer = self._answers.get(row["repository"], (None, None))
        return (
            row | {"pull_requests": answer} if links and links == row.get("pull_requests") else row
        )

    def start(self, rows: Sequence[tuple[Facts, RunSpec]], folder: RunFolder | None) -> None:
        """Does nothing while an earlier request is being answered."""
        if not self._left:
            self._left = len(rows)
            self._task = asyncio.create_task(self._ask_all(rows, folder))

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _ask_all(
        self, rows: Sequence[tuple[Facts, RunSpec]], folder: RunFolder | None
    ) -> None:
        try:
            for row, run_spec in rows:
                links = row["pull_requests"]
                answer = await ask(run_spec, [Link(**link) for link in links], folder)
                self._answers[row["repository"]] = links, answer
                self._left -= 1
            self._at = time.time()
        finally:
            self._left = 0
