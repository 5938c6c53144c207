"""How a window's run differs from one that a person starts, and how it came to rest."""

from collections.abc import Sequence
from dataclasses import dataclass

from common.domain.state.state import State
from nightcrew.delivery.delivery import ResultDelivery


@dataclass(slots=True)
class WindowRun:
    """The run has this id whatever the host, and no edit of the mission starts it anew."""

    run: str
    # Without it a stopped run stays stopped, as whoever takes a window over must leave it.
    revive: bool
    state: State | None = None
    obstacle: str | None = None
    unheard: Sequence[str] = ()

    def note(self, state: State, delivery: ResultDelivery) -> None:
        self.state, self.obstacle, self.unheard = state, delivery.obstacle, delivery.unheard

    def is_over(self, state: State) -> bool:
        return bool(state.ended or (state.stopped and not self.revive))
