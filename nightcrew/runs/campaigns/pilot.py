"""Which repositories of a campaign get the tasks of a pilot."""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any


class Pilot:
    """Its tasks are spread over as many repositories as they reach. The order is a hash's."""

    def __init__(self, tasks: int | None, repositories: Iterable[str]) -> None:
        order = sorted(repositories, key=lambda name: hashlib.sha256(name.encode()).digest())
        sample, self._rest = (order[:tasks], order[tasks:]) if tasks else ([], [])
        each, more = divmod(tasks or 0, len(sample) or 1)
        self.shares = {name: each + (position < more) for position, name in enumerate(sample)}

    def pass_on(self, is_unused: Callable[[str], bool]) -> list[str]:
        """Give each share that is unused to a repository that has had none. Returns those."""
        unused = [name for name in self.shares if is_unused(name)]
        pairs = list(zip(unused, self._rest, strict=False))
        del self._rest[: len(pairs)]
        for old, new in pairs:
            self.shares[new] = self.shares.pop(old)
        return [new for _, new in pairs]


def has_no_work(row: dict[str, Any]) -> bool:
    """By a repository's JSON summary."""
    return bool(row["status"] == "refused" or (row["status"] == "succeeded" and not row["tasks"]))
