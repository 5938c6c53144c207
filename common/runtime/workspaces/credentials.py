"""The variables of `repo.setup_env`, which only set-up gets."""

import os
import re

from common.base.errors import NightcrewError
from common.base.masking import SHORTEST, secret_parts
from common.base.text import one_line
from common.domain.mission.mission import RepoSpec
from common.sandbox.environment import network_settings

_HAS_LOGIN = re.compile(r"://[^/\s]+@")


def read(repo: RepoSpec) -> dict[str, str]:
    values = {name: os.environ.get(name, "") for name in repo.setup_env}
    for name, value in values.items():
        if not value:
            raise NightcrewError(
                f"repo.setup_env names {one_line(name)}, which is not set. Export it before "
                "nightcrew starts. On a fleet, every role needs it."
            )
        if min(map(len, secret_parts(value))) < SHORTEST:
            raise NightcrewError(
                f"The secret in {name} has fewer than {SHORTEST} characters, so it could not be "
                "masked. Use a longer one. A user's name belongs in repo.setup or sandbox.env."
            )
    return values


def withheld(repo: RepoSpec) -> list[str]:
    """The variables that other commands must find empty.

    The sandbox passes on the address of a package index, less its login. That is not enough if
    the secret is in the address's path, whichever variable holds the address.
    """
    if not repo.setup_env:
        return []
    values = {name: os.environ.get(name, "") for name in repo.setup_env}
    secrets = [part for value in values.values() if value for part in secret_parts(value)]
    passed_on = network_settings(proxies=True).items()
    return [
        *(name for name, value in values.items() if not _HAS_LOGIN.search(value)),
        *(name for name, address in passed_on if any(secret in address for secret in secrets)),
    ]
