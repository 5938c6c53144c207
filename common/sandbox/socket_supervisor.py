"""Makes, binds and connects the TCP sockets of a command under Landlock, in the launcher.

Landlock filters TCP by port, so a rule for a service's port would open that port on every host.
Here the command's calls wait in seccomp instead, and these rules hold:

- Each TCP socket is made here and tied to the loopback device, which the command cannot undo.
- An address is copied from the command's memory once, and the copy is both checked and used.
- The command can swap a descriptor or an address after the check. So a call is left to the kernel
  only if it would be harmless with any other: see `_connect` and `_make`.

`pidfd_getfd` would be simpler than keeping copies of sockets, but container runtimes forbid it.
"""

import _socket
import _thread
import ctypes
import errno
import os
import select
import struct
from _socket import AF_INET, AF_INET6, AF_UNIX, SOCK_CLOEXEC, SOCK_NONBLOCK, SOCK_STREAM

from common.sandbox import socket_filter
from common.sandbox.kernel import call, drop_capabilities

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_LEAVE_TO_KERNEL, _REPLACE, _AND_ANSWER = 1, 1, 2
_NOTIFICATION = struct.Struct("QIIiIQ6Q")

# Addresses have IPv6's form here, with IPv4's mapped into it.
_V4 = bytes(10) + b"\xff\xff"
_ANY_V4, _ANY_V6 = _V4 + bytes(4), bytes(16)
_LOOPBACK_V4, _LOOPBACK_V6 = _V4 + b"\x7f\0\0\1", bytes(15) + b"\1"

# No call says that a socket was closed, so only the latest are remembered.
_MOST_COPIES, _MOST_REMEMBERED = 256, 65_536


class _Call:
    """One system call of the command's, which waits for its answer."""

    def __init__(self, channel: int, notification: bytes) -> None:
        self._channel = channel
        self._id, self._thread, _, self.number, _, _, *registers = _NOTIFICATION.unpack(
            notification
        )
        self._pointer: int = registers[1]
        self.arguments: list[int] = [register & 0xFFFFFFFF for register in registers[:3]]
        self._path = f"/proc/{self._thread}/fd/{self.arguments[0]}"

    def family(self) -> int | None:
        """Of the socket that the call is about, if that is a TCP socket."""
        try:
            protocol = os.getxattr(self._path, "system.sockprotoname")
        except FileNotFoundError:
            raise OSError(errno.EBADF, "") from None
        return {b"TCP\0": AF_INET, b"TCPv6\0": AF_INET6}.get(protocol)

    def inode(self) -> int:
        return os.stat(self._path).st_ino

    def flags(self) -> int:
        with open(self._path.replace("/fd/", "/fdinfo/"), "rb") as file:
            return int(file.read().split()[3], 8) & (SOCK_NONBLOCK | SOCK_CLOEXEC)

    def address(self, family: int) -> tuple[bytes, int]:
        size = 8 if family == AF_INET else 24
        if self.arguments[2] < size or self._pointer >> 63:
            raise OSError(errno.EINVAL, "")
        with open(f"/proc/{self._thread}/mem", "rb", buffering=0) as memory:
            raw = os.pread(memory.fileno(), size, self._pointer)
        if len(raw) < size or struct.unpack_from("H", raw)[0] != family:
            raise OSError(errno.EAFNOSUPPORT, "")
        return _V4 + raw[4:8] if family == AF_INET else raw[8:24], int.from_bytes(raw[2:4])

    def hand_in(self, made: _socket.socket, flags: int, *, replacing: bool) -> None:
        """In place of the call's own socket, or else as its result."""
        how, number = (_REPLACE, self.arguments[0]) if replacing else (_AND_ANSWER, 0)
        request = struct.pack("QIIII", self._id, how, made.fileno(), number, flags & SOCK_CLOEXEC)
        call("ioctl", self._channel, _ADD_DESCRIPTOR, request)

    def answer(self, error: int = 0, flags: int = 0) -> None:
        try:
            call("ioctl", self._channel, _SEND, struct.pack("QqiI", self._id, 0, -error, flags))
        except FileNotFoundError:
            return  # The caller has been killed.


class SocketSupervisor:
    def __init__(
        self, services: list[str], *, may_listen: bool, guards_tcp: bool, guards_unix: bool
    ) -> None:
        """`services` are IPv4 addresses with ports. The guards are what Landlock itself refuses."""
        pairs = (service.split(":") for service in services)
        self._services = {(_V4 + _socket.inet_aton(host), int(port)) for host, port in pairs}
        self._may_listen, self._guards_tcp, self._guards_unix = may_listen, guards_tcp, guards_unix
        self._ours, self._theirs = _socket.socketpair()
        # All by inode. A copy is kept only until its socket is used, or closing it would not work.
        self._copies: dict[int, _socket.socket] = {}
        self._bound: dict[int, tuple[bytes, ...]] = {}
        self._connected: dict[int, None] = {}

    def submit(self) -> None:
        """In the command's process: put its calls under supervision, and prove that this works."""
        self._ours.close()
        try:
            channel = socket_filter.ask_about_sockets()
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", channel))
            self._theirs.sendmsg([b"\n"], [rights])
            os.close(channel)
            _socket.socket().connect(("127.0.0.1", 0))
        except ConnectionRefusedError:
            return
        except OSError as error:
            raise OSError(
                f"Landlock cannot confine connections here ({error.strerror}). That needs seccomp "
                "notifications, which no outer sandbox may be using, and kernel.yama.ptrace_scope "
                "below 2."
            ) from error

    def start(self) -> None:
        """In the launcher's process."""
        self._theirs.close()
        _thread.start_new_thread(self._serve, ())

    def _serve(self) -> None:
        for _, _, rights in self._ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
            channel = struct.unpack("i", rights)[0]
            try:
                # Root must not bind a port for a command that the command could not.
                drop_capabilities()
                self._answer_all(channel)
            finally:
                os.close(channel)  # Any further call fails, and does not hang.

    def _answer_all(self, channel: int) -> None:
        numbers = socket_filter.numbers()
        handlers = {
            numbers["socket"]: self._make,
            numbers["connect"]: self._connect,
            numbers["bind"]: self._bind,
            numbers["listen"]: self._listen,
        }
        waiting = select.poll()
        waiting.register(channel, select.POLLIN)
        while not waiting.poll()[0][1] & select.POLLHUP:
            notification = ctypes.create_string_buffer(_NOTIFICATION.size)
            try:
                call("ioctl", channel, _RECEIVE, notification)
            except (FileNotFoundError, InterruptedError):
                continue
            asked = _Call(channel, notification.raw)
            try:
                handlers[asked.number](asked)
            except OSError as error:
                asked.answer(error.errno or errno.EACCES)
            except RuntimeError:
                asked.answer(errno.EAGAIN)  # No thread could be started.

    def _make(self, asked: _Call) -> None:
        family, kind, protocol = asked.arguments
        flags = kind & (SOCK_NONBLOCK | SOCK_CLOEXEC)
        stream = kind == SOCK_STREAM | flags
        if family == AF_UNIX and (self._guards_unix or (stream and self._may_listen)):
            asked.answer(flags=_LEAVE_TO_KERNEL)
        elif family == AF_INET6 and not self._guards_tcp:
            # A bind that was left to the kernel could move it to a link-local address's device.
            asked.answer(errno.EAFNOSUPPORT)
        elif family in (AF_INET, AF_INET6) and stream and protocol in (0, _socket.IPPROTO_TCP):
            made = _loopback_socket(family, flags)
            asked.hand_in(made, flags, replacing=False)
            self._copies[_inode(made)] = made
            if len(self._copies) > _MOST_COPIES:
                self._copies.pop(next(iter(self._copies))).close()
        else:
            asked.answer(errno.EACCES)

    def _connect(self, asked: _Call) -> None:
        if not (family := asked.family()):
            # A Landlock that guards Unix sockets refuses TCP too, should the socket be swapped.
            return asked.answer(*(0, _LEAVE_TO_KERNEL) if self._guards_unix else (errno.EACCES,))
        if asked.inode() in self._connected:
            return asked.answer(errno.EISCONN)
        host, port = asked.address(family)
        host = {_ANY_V4: _LOOPBACK_V4, _ANY_V6: _LOOPBACK_V6}.get(host, host)
        if not _is_loopback(host):
            return asked.answer(errno.ENETUNREACH)
        if (host, port) not in self._services and not self._listens_at(host, port):
            return asked.answer(errno.ECONNREFUSED)
        copy = self._take(asked, family)
        self._connected[_inode(copy)] = None
        if len(self._connected) > _MOST_REMEMBERED:
            del self._connected[next(iter(self._connected))]

        def connect() -> None:
            error = copy.connect_ex((_text(family, host), port))
            copy.close()
            asked.answer(error)

        # It waits while the listener's queue is full, and other calls must not wait with it.
        _thread.start_new_thread(connect, ())
        return None

    def _bind(self, asked: _Call) -> None:
        if not (family := asked.family()):
            return self._leave_unix_server(asked)
        host, port = asked.address(family)
        if not self._may_listen:
            return asked.answer(errno.EACCES)
        if not (_is_loopback(host) or host in (_ANY_V4, _ANY_V6)):
            return asked.answer(errno.EADDRNOTAVAIL)
        if asked.inode() in self._bound:
            return asked.answer(errno.EINVAL)
        self._bind_to(asked, family, host, port)
        return asked.answer()

    def _listen(self, asked: _Call) -> None:
        if not (family := asked.family()):
            return self._leave_unix_server(asked)
        if not self._may_listen:
            return asked.answer(errno.EACCES)
        if asked.inode() in self._copies:
            self._bind_to(asked, family, _ANY_V4 if family == AF_INET else _ANY_V6, 0)
        return asked.answer(flags=_LEAVE_TO_KERNEL)

    def _leave_unix_server(self, asked: _Call) -> None:
        if self._guards_unix or self._may_listen:
            asked.answer(flags=_LEAVE_TO_KERNEL)
        else:
            asked.answer(errno.EACCES)

    def _bind_to(self, asked: _Call, family: int, host: bytes, port: int) -> None:
        copy = self._take(asked, family)
        inode = _inode(copy)
        # If the port is taken, the command may try another on the same socket.
        self._copies[inode] = copy
        copy.bind((_text(family, host), port))
        both = host == _ANY_V6 and not copy.getsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY)
        self._copies.pop(inode).close()
        self._bound[inode] = (host, _ANY_V4) if both else (host,)
        if len(self._bound) > _MOST_REMEMBERED:
            listening = _listeners()
            self._bound = {i: at for i, at in self._bound.items() if i in listening or i == inode}

    def _take(self, asked: _Call, family: int) -> _socket.socket:
        """Our copy of the call's socket. If that is gone, a new socket replaces the command's."""
        if (copy := self._copies.pop(asked.inode(), None)) is None:
            flags = asked.flags()
            copy = _loopback_socket(family, flags)
            asked.hand_in(copy, flags, replacing=True)
        if copy.family != family:
            raise OSError(errno.EAFNOSUPPORT, "")
        return copy

    def _listens_at(self, host: bytes, port: int) -> bool:
        """Whether the command listens there, and nobody else does on that port."""
        if not self._bound:
            return False
        found = [self._bound.get(inode) for inode, at in _listeners().items() if at == port]
        covering = {host, _ANY_V4 if host.startswith(_V4) else _ANY_V6}
        return all(found) and any(covering.intersection(hosts or ()) for hosts in found)


def _loopback_socket(family: int, flags: int) -> _socket.socket:
    made = _socket.socket(family, SOCK_STREAM)
    made.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
    os.set_blocking(made.fileno(), not flags & SOCK_NONBLOCK)
    return made


def _inode(made: _socket.socket) -> int:
    return os.fstat(made.fileno()).st_ino


def _is_loopback(host: bytes) -> bool:
    return host == _LOOPBACK_V6 or host.startswith(_V4 + b"\x7f")


def _text(family: int, host: bytes) -> str:
    return _socket.inet_ntop(family, host[12:] if family == AF_INET else host)


def _listeners() -> dict[int, int]:
    """The port of each listening socket of this machine, by its inode."""
    found = {}
    for table in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        with open(table, "rb") as file:
            next(file)
            for row in map(bytes.split, file):
                if row[3] != b"0A":
                    break  # Listeners come first.
                found[int(row[9])] = int(row[1].rpartition(b":")[2], 16)
    return found
