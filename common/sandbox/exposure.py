"""Says what a mission gives up by the hosts that it lists and the keys that it passes."""

import os
from collections.abc import Iterator

from common.base.masking import known_secrets
from common.domain.mission.mission import SandboxSpec
from common.sandbox.hosts import Hosts

_MODEL_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "CODEX_API_KEY")


def of_hosts(hosts: Hosts) -> Iterator[str]:
    if not hosts.entries:
        return
    yield (
        f"They can reach {', '.join(map(str, hosts.entries))} through a proxy (sandbox.hosts), and "
        "can send whatever they can read there. repo.setup reaches no more than that."
    )
    for host in hosts.entries:
        if host.is_loopback and host.port is None:
            yield (
                f"Warning: {host} opens every port of this machine's loopback. To open one, write "
                f'it like "{host._replace(port=8080)}".'
            )
    if any(map(os.environ.get, ("https_proxy", "HTTPS_PROXY"))):
        yield "Warning: that proxy connects directly, and does not use your HTTPS_PROXY."


def of_keys(spec: SandboxSpec) -> Iterator[str]:
    secret = {*_MODEL_KEYS, *known_secrets().names.values()}
    keys = [name for name in spec.env if name in secret or name.endswith("_API_KEY")]
    if keys and (spec.network or spec.hosts):
        key, reach = ("network", "any host") if spec.network else ("hosts", "those hosts")
        yield (
            f"Warning: with sandbox.{key} and {', '.join(keys)} in sandbox.env, two promises do "
            f"not hold. Every command, the gate too, can read that secret and send it to {reach}. "
            "What is spent with it is not counted, so the budget is no ceiling. For an agent "
            "program, worker.via keeps both promises."
        )
