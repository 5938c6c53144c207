"""Tells an agent what its sandbox can reach, and which browser it has. Trying would cost calls."""

from weakref import WeakKeyDictionary

from common.agent.prompt import bullets, instructions
from common.base.text import some
from common.sandbox import Sandbox, WorkingArea

_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_described = WeakKeyDictionary[Sandbox, str]()


def describe_sandbox(sandbox: Sandbox, place: WorkingArea) -> str:
    """The same for every task of a host, so that it is cached."""
    if sandbox not in _described:
        facts = bullets([_network(sandbox), _browser(sandbox, place)])
        _described[sandbox] = f"{instructions('common.agent', 'sandbox')}\n{facts}"
    return _described[sandbox]


def _has_loopback(sandbox: Sandbox) -> bool:
    return sandbox.kind != "landlock" or sandbox.spec.loopback or sandbox.spec.network


def _network(sandbox: Sandbox) -> str:
    spec = sandbox.spec
    if spec.network:
        return "The network is open."
    reach = (
        f"You can reach only {some(spec.hosts, 20)}, through a proxy."
        if spec.hosts
        else ("There is no network, so nothing can be installed. Say so if a tool is missing.")
    )
    loopback = (
        "A server on 127.0.0.1 works."
        if _has_loopback(sandbox)
        else ("Not even a server on 127.0.0.1 works, unless the user sets sandbox.loopback.")
    )
    return f"{reach} {loopback}"


def _browser(sandbox: Sandbox, place: WorkingArea) -> str:
    name = next((name for name in _BROWSERS if sandbox.has_program(name, place)), None)
    if name is None:
        return "There is no Chromium or Chrome on PATH."
    if sandbox.kind == "landlock" and not (sandbox.spec.proc and _has_loopback(sandbox)):
        return f"{name} cannot start here, unless the user sets sandbox.loopback and sandbox.proc."
    return instructions("common.agent", "browser").format(name=name)
