"""A program that opens listeners in a command's network namespace, and sends them out on stdin.

    The arguments of `main`: PID HOST:PORT ...

It is a process of its own because one with threads cannot join a user namespace.
"""

import _socket
import os
import struct
import sys

from common.sandbox.kernel import call

_GET_OWNER = 0xB701


def main(arguments: list[str]) -> int:
    try:
        network = os.open(f"/proc/{arguments[0]}/ns/net", os.O_RDONLY)
        owner = call("ioctl", network, _GET_OWNER)
        if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):
            call("setns", owner, 0)
        call("setns", network, 0)
        channel = _socket.socket(fileno=0)
        for host, port in (address.split(":") for address in arguments[1:]):
            listener = _socket.socket()
            listener.bind((host, int(port)))
            listener.listen(_socket.SOMAXCONN)
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener.fileno()))
            channel.sendmsg([b"\n"], [rights])
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
        return 1
    return 0
