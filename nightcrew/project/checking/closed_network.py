"""What a command's output says that it needed of the network or of /proc, and how to open that."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from common.base.text import one_line, some
from common.domain.mission.mission import SandboxSpec
from common.sandbox.hidden import line_to_add
from common.sandbox.proxy import unlisted_in

NO_ROUTE = re.compile(
    r"name resolution|name or service not known|\bENOTFOUND|EAI_AGAIN|dns error|UnknownHost"
    r"|(could not|couldn't|failed to) (resolve|lookup|translate) (host|address)|no such host"
    r"|network is unreachable|ENETUNREACH|dial tcp: lookup|network (connectivity is|was) disabled"
    r"|--offline was specified|offline mode \(|(no|an) internet connection",
    re.IGNORECASE,
)
_NO_SERVICE = re.compile(
    r"connection ?refused|ECONNREFUSED|(could not|couldn't|cannot|can't|unable to|failed to)"
    r" connect|ConnectException|no response$",
    re.IGNORECASE | re.MULTILINE,
)
_NO_SOCKET = re.compile(
    r"(socket|listen|connect|bind|dial)(.*\n){0,3}.*(permission denied|EACCES|EPERM|not permitted)",
    re.IGNORECASE,
)
_LISTENS = re.compile(
    r"\b(listen|bind|server_bind|create_server)\b(.*\n){0,3}.*(permission denied|EACCES)",
    re.IGNORECASE,
)
_BROWSER = re.compile(r":(FATAL|ERROR):[\w/]*(crashpad|process_singleton|proc_util|file_io_posix)")
DENIED = re.compile("read-only|EROFS|denied|EACCES", re.IGNORECASE)
_LOCAL_ADDRESS = re.compile(
    r"""(?:localhost|127\.0\.0\.1|\[::1\])["']?(?:[:/, ]+| port | -p ?)(\d{2,5})\b"""
)
_UNIX_SOCKET = re.compile(r"/[\w./-]+(?:\.sock(?:et)?|\.s\.PGSQL\.\d+)\b")


class ClosedNetwork:
    def __init__(self, kind: str, spec: SandboxSpec, output: str, scripts: str, here: bool) -> None:
        """`here` says whether the command ran on this machine, whose services can then be seen."""
        self._kind, self._spec, self._here = kind, spec, here
        self._output, self._scripts = output, scripts
        self._denied = "\n".join(filter(DENIED.search, output.splitlines()))

    def causes(self) -> list[str]:
        return [*self._browser()] or [*self._network(), *self._closed_proc()]

    def _network(self) -> Iterator[str]:
        if self._spec.network or self._kind == "none":
            return
        if unlisted := unlisted_in(self._output):
            line = line_to_add("sandbox", "hosts", (*self._spec.hosts, *unlisted))
            refused = some([one_line(name) for name in unlisted])
            yield f"The proxy refused {refused}. If the gate needs that, {line}"
            return
        opening = line_to_add("sandbox", "network", True)
        opening += " in place of hosts" * bool(self._spec.hosts)
        ports = dict.fromkeys(_LOCAL_ADDRESS.findall(f"{self._output}\n{self._scripts}"))
        served = [port for port in ports if self._here and int(port) in _listening_ports()]
        landlock = self._kind == "landlock"
        no_loopback = landlock and not self._spec.loopback
        own_servers = "Landlock closes loopback too. For tests that start their own server, " + (
            line_to_add("sandbox", "loopback", True)
        )
        named = _UNIX_SOCKET.findall(self._output) if self._here else ()
        if sockets := [path for path in named if os.path.exists(path)]:
            line = line_to_add("sandbox", "read", (*self._spec.read, sockets[0]))
            yield (
                f"The gate needs the service behind {sockets[0]}. To let every command use it, "
                + (f"open the network: {opening}" if landlock else line)
                + ". Docker's socket gives them control of this machine" * ("docker" in sockets[0])
            )
        elif no_loopback and not served and _LISTENS.search(self._output):
            yield own_servers
        elif served or _NO_SERVICE.search(self._output):
            service = f"this machine's service on port {some(served)}" if served else "a service"
            yield (
                f"The gate tries to reach {service}, and the sandbox's network is closed. "
                f"Start the service within the gate{' (sandbox.loopback)' * no_loopback}, "
                f"or open the network (sandbox.network): {opening}"
            )
        elif NO_ROUTE.search(self._output):
            remedy = (
                "Have it use the proxy that HTTPS_PROXY names"
                if self._spec.hosts
                else "Download what it needs in repo.setup, list the host in sandbox.hosts"
            )
            yield (
                "The gate tries to reach another host, and the sandbox's network is closed. "
                f"{remedy}, or open the network (sandbox.network): {opening}"
            )
        elif no_loopback and _NO_SOCKET.search(self._output):
            yield own_servers
        elif landlock and _NO_SOCKET.search(self._output):
            yield (
                "The gate opens a socket that sandbox.loopback does not cover, such as one for "
                f"UDP. Install bubblewrap, or open the network (sandbox.network): {opening}"
            )

    def _browser(self) -> Iterator[str]:
        """Chromium stops at the first thing that it lacks, and does not always say which."""
        lacking = [key for key in ("loopback", "proc") if not getattr(self._spec, key)]
        lacking = [key for key in lacking if key == "proc" or not self._spec.network]
        if lacking and self._kind == "landlock" and _BROWSER.search(self._output):
            lines = " and ".join(f"`{key} = true`" for key in lacking)
            yield f"Landlock closes what Chromium needs: under [sandbox], write {lines}"

    def _closed_proc(self) -> Iterator[str]:
        closed = self._kind == "landlock" and not self._spec.proc
        if closed and re.search(r"/proc/|uv_resident_set", self._denied):
            line = line_to_add("sandbox", "proc", True)
            yield f"Landlock closes /proc, which Yarn 1 and other tools read. To open it, {line}"


def _listening_ports() -> set[int]:
    ports = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            rows = map(str.split, Path("/proc/net", table).read_text().splitlines())
            ports |= {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == "0A"}
    return ports
