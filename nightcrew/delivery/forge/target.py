"""Which forge and project get the pull request, from the mission and the remote's URL."""

import os
import re
from dataclasses import dataclass

from common.base.errors import NightcrewError
from common.domain.mission.pull_request import TOKEN_VARIABLES, ForgeKind, PullRequestSpec

_HOSTED: dict[str, ForgeKind] = {
    "github.com": "github",
    "ssh.github.com": "github",
    "api.github.com": "github",
    "gitlab.com": "gitlab",
    "altssh.gitlab.com": "gitlab",
}
_HOSTED_APIS = {"github": "https://api.github.com", "gitlab": "https://gitlab.com/api/v4"}
_API_PATHS = {"github": "api/v3", "gitlab": "api/v4"}

_URL = re.compile(r"(?P<scheme>\w+)://(.*@)?(?P<host>[\w.-]+)(?P<port>:\d+)?(/(?P<path>.*))?")
_SCP = re.compile(r"([^/]*@)?(?P<host>[\w.-]+):(?!//)(?P<path>.*)")


@dataclass(frozen=True, slots=True)
class ForgeTarget:
    kind: ForgeKind
    api_url: str
    project: str
    token_env: str

    def token(self) -> str:
        name = self.token_env
        if not (token := os.environ.get(name, "").strip()):
            raise NightcrewError(
                f"[pull_request] needs a token, and {name} is not set. Export {name}, "
                "or name another variable in pull_request.token_env."
            )
        if not re.fullmatch(r"[!-~]+", token):
            raise NightcrewError(f"{name} holds characters that no token has. Export it again.")
        return token


def target_of(spec: PullRequestSpec, remote_url: str) -> ForgeTarget:
    remote = _parts(remote_url)
    host = remote.get("host", "").lower()
    kind = spec.forge or _HOSTED.get(_parts(spec.api_url or "").get("host", host))
    if not kind:
        raise NightcrewError(
            "[pull_request] cannot tell the forge, as it is neither github.com nor gitlab.com. "
            'Set pull_request.forge to "github" or "gitlab".'
        )
    if spec.api_url:
        api_url = spec.api_url.rstrip("/")
    elif _HOSTED.get(host) == kind:
        api_url = _HOSTED_APIS[kind]
    elif host and host not in _HOSTED:
        port = remote.get("port", "") if remote.get("scheme") == "https" else ""
        api_url = f"https://{host}{port}/{_API_PATHS[kind]}"
    else:
        raise NightcrewError(
            f"[pull_request] cannot tell the address of the {kind} API from the remote. "
            f'Set pull_request.api_url, like "https://git.example.com/{_API_PATHS[kind]}".'
        )
    project = spec.project or remote.get("path", "").strip("/").removesuffix(".git")
    if not re.fullmatch(r"[\w.-]+/[\w.-]+" if kind == "github" else r"[\w.-]+(/[\w.-]+)*", project):
        raise NightcrewError(
            '[pull_request] cannot tell the project. Set pull_request.project, like "owner/name".'
        )
    return ForgeTarget(kind, api_url, project, spec.token_env or TOKEN_VARIABLES[kind])


def _parts(url: str) -> dict[str, str]:
    found = _URL.fullmatch(url) or _SCP.fullmatch(url)
    return {name: part for name, part in found.groupdict().items() if part} if found else {}
