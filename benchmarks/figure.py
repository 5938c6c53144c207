"""One measured figure, and the target that it is held to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    work: str
    # What was measured, and what against, in words.
    measured: str
    baseline: str
    value: float
    target: float
    unit: str = "x"
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.value >= self.target if self.at_least else self.value <= self.target

    @property
    def result(self) -> str:
        return f"{self.value:.3g}{self.unit}"

    @property
    def aim(self) -> str:
        return f"{'≥' if self.at_least else '≤'} {self.target:.3g}{self.unit}"
