"""Why the gateway does not serve a request."""


class Refusal(Exception):
    """The message is for the program, and for the user if the attempt then fails."""

    def __init__(self, message: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Aside(Refusal):
    """Of a request for another model or endpoint. Programs often do their work without these."""


def unbounded(what: str, remedy: str = "Turn that off in the program") -> Refusal:
    return Refusal(
        f"nightcrew's gateway refuses {what}, because it cannot bound the cost of that. {remedy}."
    )
