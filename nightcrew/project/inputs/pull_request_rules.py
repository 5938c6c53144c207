"""What the `[pull_request]` table must satisfy beyond the types of its keys."""

import re
from urllib.parse import urlsplit

from common.base.web import LOOPBACK
from common.domain.mission.mission import Mission
from common.domain.mission.pull_request import TOKEN_VARIABLES
from nightcrew.project.inputs.flaw import Flaw

# Every process masks the value of a variable with such a name, without knowing the mission.
_TOKEN_VARIABLE = re.compile(r"(?!\d)(\w*(TOKEN|KEY|SECRET)|(\w*_)?PAT)", re.ASCII | re.IGNORECASE)
_REVIEWER = re.compile(r"@?[\w.-]+(/[\w.-]+|\[bot\])?", re.ASCII)
_TABLE = "pull_request"


def check(mission: Mission) -> None:
    if (spec := mission.pull_request) is None:
        return
    if mission.repo.push is False:
        fault = "repo.push is false, but [pull_request] needs the branch pushed. Remove one."
        raise Flaw(("repo", "push"), fault)
    # Neither value is repeated, as it may hold the token itself.
    if spec.token_env and not _TOKEN_VARIABLE.fullmatch(spec.token_env):
        raise Flaw(
            (_TABLE, "token_env"),
            "pull_request.token_env takes the name of a variable, which ends in TOKEN, KEY, "
            'SECRET or _PAT so that its value is masked. Write it like "FORGE_TOKEN".',
        )
    if spec.api_url and not _is_safe_for_a_token(spec.api_url):
        raise Flaw(
            (_TABLE, "api_url"),
            "pull_request.api_url takes an https address with no login and no query. "
            'Write it like "https://git.example.com/api/v4".',
        )
    usual = [TOKEN_VARIABLES[spec.forge]] if spec.forge else TOKEN_VARIABLES.values()
    for name in [spec.token_env] if spec.token_env else usual:
        if name in mission.sandbox.env:
            raise Flaw(
                ("sandbox", "env"),
                f"sandbox.env names {name}, which would give commands the forge's token. "
                "Remove it there, or name another variable in pull_request.token_env.",
            )
    if spec.depth != 1 and spec.split != "folder":
        raise Flaw((_TABLE, "depth"), 'pull_request.depth is only for split = "folder". Remove it.')
    for label in spec.labels:
        # An emoji may hold a joiner, which is not printable by itself.
        if label != label.strip() or re.search(r"[\0-\x1f\x7f-\x9f]", label):
            raise Flaw(
                (_TABLE, "labels"),
                f"pull_request.labels has {label!r}, with a control character or a space at one "
                "end. Write it as the forge shows it.",
            )
    for name in spec.reviewers:
        if not _REVIEWER.fullmatch(name):
            raise Flaw(
                (_TABLE, "reviewers"),
                f"pull_request.reviewers has {name!r}, which is no name of a user or a team. "
                'Write each by itself, like ["octocat", "acme/platform"].',
            )


def _is_safe_for_a_token(address: str) -> bool:
    try:
        url = urlsplit(address)
        private = url.scheme == "https" or (url.scheme == "http" and url.hostname in LOOPBACK)
        plain = re.fullmatch(r"[\w.:/~%\[\]-]+", address, re.ASCII)
        return bool(private and plain and url.hostname and url.port != 0)
    except ValueError:
        return False
