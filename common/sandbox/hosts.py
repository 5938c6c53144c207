"""The entries of `sandbox.hosts`: how they are written, and what each allows."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple, Self

_WITH_PORT = re.compile(r"\[(.*)\](?::([0-9]{1,5}))?|([^:]*):([0-9]{1,5})")
# A resolver would read a name whose last label is a number as an address, such as 127.1.
_NAME = re.compile(r"(\*\.)?([a-z0-9_-]{1,63}\.)*(?!(\d+|0x[0-9a-f]*)\Z)[a-z0-9_-]{1,63}")
_LONGEST_NAME = 253
_NAT64 = ip_network("64:ff9b::/96")


class Host(NamedTuple):
    name: str  # or an address; in lower case, and perhaps beginning with "*."
    port: int | None = None  # None stands for every port

    @classmethod
    def parse(cls, text: str) -> Self | None:
        name, port = text, None
        if parts := _WITH_PORT.fullmatch(text):
            name, digits = parts[1] or parts[3] or "", parts[2] or parts[4]
            port = int(digits) if digits else None
        if (port is not None and not 0 < port < 65_536) or "%" in name:
            return None
        if address := _address(name):
            return cls(str(address), port)
        name = name.lower().removesuffix(".")
        return cls(name, port) if len(name) <= _LONGEST_NAME and _NAME.fullmatch(name) else None

    def __str__(self) -> str:
        if self.port is None:
            return self.name
        return f"[{self.name}]:{self.port}" if ":" in self.name else f"{self.name}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return bool((address := _address(self.name)) and address.is_loopback)

    @property
    def is_private(self) -> bool:
        """Whether it is an address, and not one of the public internet."""
        if not (address := _address(self.name)):
            return False
        if isinstance(address, IPv6Address):
            translated = IPv4Address(address.packed[12:]) if address in _NAT64 else None
            if address.is_site_local:
                return True
            address = translated or address.sixtofour or address
        return not address.is_global or address.is_multicast or address.is_reserved

    def covers(self, other: "Host") -> bool:
        below = self.name.startswith("*.") and other.name.endswith(self.name[1:])
        return (below or self.name == other.name) and self.port in (None, other.port)


class Hosts:
    def __init__(self, entries: Iterable[str]) -> None:
        """An entry that cannot be read allows nothing."""
        self.entries = [host for entry in entries if (host := Host.parse(entry))]

    def allow(self, host: Host | None) -> bool:
        return host is not None and any(entry.covers(host) for entry in self.entries)

    def name(self, name: str) -> bool:
        """Whether any port of this host is allowed."""
        return any(entry.covers(Host(name, entry.port)) for entry in self.entries)


def _address(text: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(text)
        return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
    return None
