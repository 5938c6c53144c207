"""What `sandbox.hosts` must satisfy, in a mission and in the operator's file."""

import re
from contextlib import suppress

from common.domain.mission.mission import SandboxSpec
from common.sandbox.hosts import Host
from nightcrew.project.inputs.flaw import Flaw, quoted

_URL = re.compile(r"(?:\w+://)?(?:.*@)?([^/?#]*).*", re.DOTALL)


def check_sandbox(box: SandboxSpec) -> None:
    check_entries(box.hosts)
    if box.hosts and box.network:
        raise Flaw(
            ("sandbox", "hosts"),
            "sandbox.hosts would limit nothing, because sandbox.network = true opens every host. "
            "Keep one of the two.",
        )
    if box.hosts and box.kind == "none":
        raise Flaw(
            ("sandbox", "hosts"),
            'sandbox.hosts would limit nothing, because sandbox.kind is "none". '
            "Remove one of the two.",
        )


def check_entries(entries: tuple[str, ...]) -> None:
    for position, entry in enumerate(entries):
        if not Host.parse(entry):
            # A login is not repeated.
            shown = quoted(re.sub(r"(?s)(\w+://)?.*@", r"\1...@", entry))
            fault = f"sandbox.hosts has {shown}, which is not a host's name or address."
            raise Flaw(("sandbox", "hosts", position), f"{fault} {_fix(entry.strip())}")


def _fix(entry: str) -> str:
    if entry == "*":
        return "To open every host, write network = true instead."
    if re.search(r"[\s,;]", entry):
        return "Give each host its own pair of quotes."
    if re.fullmatch(r"[\d.]+/\d+|[\da-fA-F:]+/\d+", entry):
        return "Ranges are not supported. List each address."
    meant = re.sub(r"^\.", "*.", _URL.sub(r"\1", entry, count=1))
    with suppress(UnicodeError):
        if host := Host.parse(meant.encode("idna").decode()):
            return f'Write "{host}".'
    return 'Write it like "pypi.org", "*.example.com" or "10.0.0.5:8080".'
