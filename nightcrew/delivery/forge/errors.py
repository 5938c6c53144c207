"""The ways in which a request to a forge fails."""

from common.base.errors import NightcrewError


class Declined(NightcrewError):
    """The forge did not do it, and would not on another try."""

    def __init__(self, message: str, complaint: str = "", status: int | None = None) -> None:
        """`complaint` is in the forge's own words."""
        super().__init__(message)
        self.complaint, self.status = complaint, status


class Unsettled(NightcrewError):
    """It may or may not have been done. `pause` is how long the forge wants to be left alone."""

    def __init__(self, message: str, pause: float | None = None) -> None:
        super().__init__(message)
        self.pause = pause


class Silent(Unsettled):
    """No answer came in time, so it may yet be done."""


class BranchUnseen(NightcrewError):
    """The forge does not know a branch that was pushed. It may only be behind."""
