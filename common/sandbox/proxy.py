"""The HTTP proxy through which one command reaches `sandbox.hosts`, and nothing else.

A name is checked before it is resolved, so that a look-up carries nothing out. It is resolved
once, and the addresses that were checked are the ones that are dialled.
"""

import asyncio
import os
import re
import socket
from asyncio import StreamReader, StreamWriter
from contextlib import closing, suppress

from common.base.web import LOOPBACK
from common.sandbox.hosts import Host, Hosts
from common.sandbox.services import Service

# They use this process's descriptors, which one command must not exhaust.
MOST_CONNECTIONS = 256

_MOST_FAILURES = 10
_DIAL_SECONDS = 10
_CHUNK = 256 * 1024
_END_OF_HEAD = b"\r\n\r\n"
_TUNNEL = re.compile(rb"CONNECT ([!-~]+) HTTP/1\.[01]")
_PLAIN = re.compile(rb"([A-Z-]+) (?i:http)://(?:[^/?@ ]*@)?([^/?@\0- ]+)/?(\S*) (HTTP/1\.[01])")
_FOR_THIS_HOP = re.compile(rb"(connection|keep-alive|upgrade|host|proxy-[\w-]+):", re.IGNORECASE)
_UNLISTED = re.compile(r"^nightcrew refused .*Add \"(\S+)\" to sandbox\.hosts\.$", re.MULTILINE)


def unlisted_in(output: str) -> list[str]:
    """The entries that would have spared a command the refusals at the end of its output."""
    return [*dict.fromkeys(str(h) for e in _UNLISTED.findall(output) if (h := Host.parse(e)))]


class _Failure(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class Proxy(Service):
    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._connections: set[asyncio.Task[None]] = set()
        # Most programs hide what a proxy answers, so the user is told of these separately.
        self.failures: list[str] = []

    def variables(self, host: str, port: int) -> dict[str, str]:
        url = f"http://{host}:{port}"
        # The command's own servers, and the other services.
        direct = [name for name in dict.fromkeys((*LOOPBACK, host)) if not self._hosts.name(name)]
        usual = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(direct)}
        # A JVM ignores those variables, and Maven 3.9 ignores the properties unless it is told.
        java = [f"-D{s}.proxyHost={host} -D{s}.proxyPort={port}" for s in ("http", "https")]
        # It goes directly to all of loopback, unless this property is empty.
        java += ["-Dhttp.nonProxyHosts="] * any(h.is_loopback for h in self._hosts.entries)
        java += ["-Daether.connector.http.useSystemProperties=true"]
        return {
            **usual,
            **{name.upper(): value for name, value in usual.items()},
            "NODE_USE_ENV_PROXY": "1",
            "YARN_HTTP_PROXY": url,
            "YARN_HTTPS_PROXY": url,
            "JAVA_TOOL_OPTIONS": " ".join(java),
        }

    async def serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(self._accept, sock=listener)
        try:
            await asyncio.Event().wait()
        finally:
            server.close()
            for connection in self._connections:
                connection.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        if len(self._connections) >= MOST_CONNECTIONS:
            self._note(f"nightcrew's proxy dropped connections beyond {MOST_CONNECTIONS} at once.")
            writer.close()
            return
        connection = asyncio.create_task(self._answer(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    def _note(self, message: str) -> None:
        if message not in self.failures and len(self.failures) < _MOST_FAILURES:
            self.failures.append(message)

    async def _answer(self, reader: StreamReader, writer: StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):
            try:
                await self._forward(reader, writer)
            except _Failure as failure:
                self._note(said := failure.message)
                head = f"HTTP/1.1 {failure.status} {said}\r\nContent-Type: text/plain\r\n"
                head += f"Content-Length: {len(said) + 1}\r\nConnection: close\r\n\r\n"
                writer.write(f"{head}{said}\n".encode())
                _end(writer)
                # To close with a body unread would reset the connection, and lose the answer.
                while await reader.read(_CHUNK):
                    pass

    async def _forward(self, reader: StreamReader, writer: StreamWriter) -> None:
        line, headers = await _read_head(reader)
        tunnel, plain = _TUNNEL.fullmatch(line), _PLAIN.fullmatch(line)
        authority = tunnel[1] if tunnel else plain[2] if plain else b""
        host = Host.parse(authority.decode("latin-1"))
        if host is None or "*" in host.name:
            raise _Failure(
                400,
                "nightcrew's proxy for sandbox.hosts takes only CONNECT and http:// addresses, "
                "with a valid host.",
            )
        replies, requests = await self._dial(Host(host.name, host.port or (80 if plain else 443)))
        with closing(requests):
            if plain:
                line = b"%s /%s %s" % (plain[1], plain[3], plain[4])
                requests.write(_last_head(line, [b"Host: " + authority, *headers]))
            else:
                writer.write(b"HTTP/1.1 200 Connection established" + _END_OF_HEAD)
            sending = asyncio.create_task(_copy(reader, requests))
            try:
                if plain:
                    await _copy_reply_head(replies, writer)
                await _copy(replies, writer)
                if tunnel:
                    await sending
            finally:
                sending.cancel()

    async def _dial(self, host: Host) -> tuple[StreamReader, StreamWriter]:
        if not self._hosts.allow(host):
            raise _refusal(host, "which is not listed", self._entry_for(host))
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                host.name, host.port, type=socket.SOCK_STREAM
            )
        except OSError as error:
            raise _unreachable(host, error.strerror or "it does not resolve") from error
        names = dict.fromkeys(str(address[0]) for *_, address in found)
        addresses = [Host(known.name, host.port) for n in names if (known := Host.parse(n))]
        allowed = [a for a in addresses if not a.is_private or self._hosts.allow(a)]
        if addresses and not allowed:
            why = f"which resolves to the private address {addresses[0].name}"
            raise _refusal(host, why, addresses[0])
        cause = "it has no address"
        for address in allowed:
            try:
                async with asyncio.timeout(_DIAL_SECONDS):
                    return await asyncio.open_connection(address.name, address.port)
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno else "it does not answer"
        raise _unreachable(host, cause)

    def _entry_for(self, host: Host) -> Host:
        usual = host.port in (80, 443) and not (host.is_private or self._hosts.name(host.name))
        return Host(host.name) if usual else host


def _refusal(host: Host, why: str, entry: Host) -> _Failure:
    said = f'nightcrew refused a connection to {host}, {why}. Add "{entry}" to sandbox.hosts.'
    return _Failure(403, said)


def _unreachable(host: Host, cause: str) -> _Failure:
    return _Failure(502, f"nightcrew could not reach {host}, which is in sandbox.hosts: {cause}.")


async def _read_head(reader: StreamReader) -> tuple[bytes, list[bytes]]:
    line, *headers = (await reader.readuntil(_END_OF_HEAD))[:-4].split(b"\r\n")
    return line, [header for header in headers if not _FOR_THIS_HOP.match(header)]


def _last_head(line: bytes, headers: list[bytes]) -> bytes:
    """The next request may be for another host, so it has to come on a new connection."""
    return b"\r\n".join((line, *headers, b"Connection: close")) + _END_OF_HEAD


async def _copy_reply_head(replies: StreamReader, writer: StreamWriter) -> None:
    line, headers = await _read_head(replies)
    while re.match(rb"\S+ 1", line):  # such as 100 Continue
        writer.write(b"\r\n".join((line, *headers)) + _END_OF_HEAD)
        await writer.drain()
        line, headers = await _read_head(replies)
    writer.write(_last_head(line, headers))


async def _copy(reader: StreamReader, writer: StreamWriter) -> None:
    try:
        while (chunk := await reader.read(_CHUNK)) and not writer.is_closing():
            writer.write(chunk)
            await writer.drain()
        _end(writer)
    except OSError:
        writer.transport.abort()


def _end(writer: StreamWriter) -> None:
    if not writer.is_closing():
        writer.write_eof()
