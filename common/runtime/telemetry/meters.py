"""What one role process has done since it started. Plain numbers, cheap enough to keep always."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import get_args

from common.base.histogram import CALL_EDGES, Histogram
from common.domain.mission.mission import Role
from common.models.failure import FailureKind

# Missions can name models freely, and each name becomes a label's value.
MOST_MODELS = 32
OTHER_MODELS = "other"


@dataclass(slots=True)
class QueueMeter:
    slots: int = 0
    busy: int = 0
    redeliveries: int = 0


@dataclass(slots=True)
class ModelMeter:
    answered: Histogram = field(default_factory=lambda: Histogram.over(CALL_EDGES))
    cache_hits: int = 0
    # Every kind starts at zero, or a rate would miss the first of them.
    errors: dict[str, int] = field(default_factory=lambda: dict.fromkeys(get_args(FailureKind), 0))


@dataclass(slots=True)
class Meters:
    queues: dict[str, QueueMeter] = field(default_factory=dict)
    # By the role that a model plays, and then by its name.
    models: dict[str, dict[str, ModelMeter]] = field(default_factory=dict)

    def expect(self, process: str, models: Iterable[tuple[Role, str]]) -> None:
        """Start the counters of those that this process may call, so that a first error shows."""
        for role, name in models:
            if process == ("judge" if role == "shadow" else role):
                self.model(role, name)

    def model(self, role: Role, name: str) -> ModelMeter:
        known = self.models.setdefault(role, {})
        if name not in known and len(known) >= MOST_MODELS:
            name = OTHER_MODELS
        if name not in known:
            known[name] = ModelMeter()
        return known[name]
