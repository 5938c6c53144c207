"""The variables of `repo.setup_env`, which only set-up gets."""

import os

from common.base.errors import NightcrewError
from common.base.masking import SHORTEST, secret_parts
from common.base.text import one_line
from common.domain.mission.mission import RepoSpec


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
