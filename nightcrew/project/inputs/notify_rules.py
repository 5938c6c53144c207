"""What the `[[notify]]` tables must satisfy beyond the types of their keys."""

import re

from common.domain.mission.mission import Channel
from nightcrew.project.inputs import variables
from nightcrew.project.inputs.flaw import Flaw, quoted

_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+", re.ASCII)


def check(routes: tuple[Channel, ...], given_to_commands: tuple[str, ...]) -> None:
    for position, route in enumerate(routes):
        where = ("notify", position)
        if not variables.is_name(route.url_env):
            # The value is not repeated, as it may be the URL itself.
            fault = "notify.url_env takes the name of a variable that holds the URL."
            raise Flaw((*where, "url_env"), f'{fault} Write it like "SLACK_WEBHOOK_URL".')
        if route.url_env in given_to_commands:
            fault = f"sandbox.env names {route.url_env}, which would give commands this channel."
            raise Flaw((*where, "url_env"), f"{fault} Remove it there.")
        if route.kind == "email" and not route.to:
            raise Flaw((*where, "kind"), 'Email needs notify.to, like ["team@example.com"].')
        if route.kind != "email" and (route.to or route.sender):
            raise Flaw((*where, "kind"), "notify.to and sender are only for email. Remove them.")
        for key, names in (("to", route.to), ("sender", [route.sender] if route.sender else [])):
            if wrong := next((name for name in names if not _ADDRESS.fullmatch(name)), None):
                fault = f"notify.{key} has {quoted(wrong)}, which is not one plain address."
                raise Flaw((*where, key), f'{fault} Write it like "team@example.com".')
        if route.name in (other.name for other in routes[:position]):
            raise Flaw((*where, "kind"), "This channel is there twice. Remove one.")
    if routes and all(route.backup for route in routes):
        raise Flaw(("notify", 0, "backup"), "Every channel is a backup. Make one the first choice.")
