"""Where the dashboard listens, and who may come in. Light, so that `run` can import it."""

import errno
import ipaddress
import os
import re
import secrets
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from common.base.errors import NightcrewError
from common.base.home import home

TOKEN_VARIABLE = "NIGHTCREW_DASHBOARD_TOKEN"
SHORTEST_TOKEN = 32
LOOPBACK = "127.0.0.1"
HANDOVER_SECONDS = 5.0

_TOKEN = re.compile(rf"[!-~]{{{SHORTEST_TOKEN},}}")
_HOST = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:\d+)?", re.ASCII | re.IGNORECASE)
_MAKE_ONE = "`openssl rand -hex 32` makes one."


@dataclass(frozen=True, slots=True)
class DashboardAccess:
    token: str = field(repr=False)
    # A token of the operator's own is never printed.
    generated: bool
    # The names that a request may give as its Host. The first is the one to tell people.
    hosts: tuple[str, ...]

    def url(self, port: int, path: str = "/") -> str:
        host = f"[{self.hosts[0]}]" if ":" in self.hosts[0] else self.hosts[0]
        return f"http://{host}:{port}{path}" + (f"?token={self.token}" if self.generated else "")


def access_for(host: str, allowed: Iterable[str] = ()) -> DashboardAccess:
    token, names = os.environ.get(TOKEN_VARIABLE), []
    if token and not _TOKEN.fullmatch(token):
        raise NightcrewError(
            f"{TOKEN_VARIABLE} must be at least {SHORTEST_TOKEN} ASCII characters, with no "
            f"spaces. {_MAKE_ONE}"
        )
    for given in allowed:
        if not (name := name_in(given)):
            raise NightcrewError(
                f"--allow-host {given} is not a host name. Write it like crew.example.com."
            )
        names.append(name)
    if host == "localhost" or ((address := ip_address(host)) and address.is_loopback):
        names.insert(0, host)
    elif not token:
        raise NightcrewError(
            f"Listening on {host or 'every address'} would let other machines steer your runs. "
            f"Set {TOKEN_VARIABLE} first. {_MAKE_ONE}"
        )
    elif not names:
        raise NightcrewError(
            f"To listen on {host or 'every address'}, name each host that people will type "
            "with --allow-host NAME."
        )
    hosts = (*names, "localhost", LOOPBACK, "::1")
    return DashboardAccess(token or secrets.token_urlsafe(32), not token, hosts)


def name_in(authority: str) -> str | None:
    """The host in `host:port`, if it is well formed."""
    try:
        return urlsplit(f"//{authority}").hostname if _HOST.fullmatch(authority) else None
    except ValueError:
        return None


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def listen(host: str, port: int, option: str) -> socket.socket:
    """`option` is how the command line names the port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    deadline = 0.0
    while True:
        try:
            return socket.create_server((host, port), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise NightcrewError(
                    f"Cannot listen on {host}, port {port}: {error.strerror}. "
                    "Give an address of this machine, and a port above 1023."
                ) from error
        if idle_mark(port).exists():
            idle_mark(port).unlink(missing_ok=True)
            deadline = time.monotonic() + HANDOVER_SECONDS
        if time.monotonic() > deadline:
            raise NightcrewError(f"Port {port} on {host} is in use. Choose another with {option}.")
        time.sleep(0.05)


def idle_mark(port: int) -> Path:
    """It exists while a dashboard stays behind its run. Removing it makes that one leave."""
    return home() / f"dashboard-{port}.idle"
