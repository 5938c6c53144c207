"""The seccomp filters that close the network under Landlock, which knows only TCP's ports."""

import ctypes
import errno
import os
import struct

from common.sandbox.kernel import call

_NAMES = "socket connect bind listen sendto sendmsg sendmmsg seccomp prctl"
# By machine: the audit architecture, and the numbers of those system calls.
MACHINES = {
    "x86_64": (0xC000003E, (41, 42, 49, 50, 44, 46, 307, 317, 157)),
    "aarch64": (0xC00000B7, (198, 203, 200, 201, 206, 211, 269, 277, 167)),
}

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _ANSWER = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x50000
_X32_NUMBERING, _IO_URING_SETUP = 0x40000000, 425
_AF_UNIX, _MSG_FASTOPEN, _PR_SET_DUMPABLE = 1, 0x20000000, 4
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32

# The operation, the steps to skip if true and if false, and the operand.
_Step = tuple[int, int, int, int]


def numbers() -> dict[str, int]:
    return dict(zip(_NAMES.split(), MACHINES[os.uname().machine][1], strict=True))


def forbid_sockets(*, allow_unix: bool) -> None:
    refuse = _FAIL | errno.EACCES
    unix = _ALLOW if allow_unix else refuse
    _install(_by_argument("socket", 0, _IF_EQUAL, _AF_UNIX, unix, refuse), 0)


def ask_about_sockets() -> int:
    """Returns the descriptor on which `socket_supervisor.py` gets the calls, and answers them."""
    asked = ("socket", "connect", "bind", "listen")
    steps = [step for name in asked for step in _answer_if(_IF_EQUAL, numbers()[name], _ASK)]
    # With this flag, sending connects.
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        steps += _by_argument(name, flags, _IF_ANY_BIT, _MSG_FASTOPEN, _FAIL | errno.EOPNOTSUPP)
    # Once the supervisor was dead, a command could otherwise answer its own calls.
    steps += _by_argument("seccomp", 1, _IF_ANY_BIT, _NEW_LISTENER, _FAIL | errno.EBUSY)
    # This would hide a process's addresses from the supervisor. It succeeds, and does nothing.
    steps += _by_argument("prctl", 0, _IF_EQUAL, _PR_SET_DUMPABLE, _FAIL | 0)
    return _install(steps, _NEW_LISTENER | _WAIT_KILLABLE)


def _answer_if(test: int, operand: int, answer: int) -> list[_Step]:
    return [(test, 0, 1, operand), (_ANSWER, 0, 0, answer)]


def _by_argument(
    name: str, position: int, test: int, operand: int, answer: int, otherwise: int = _ALLOW
) -> list[_Step]:
    body = [
        (_LOAD, 0, 0, 16 + 8 * position),
        *_answer_if(test, operand, answer),
        (_ANSWER, 0, 0, otherwise),
    ]
    return [(_IF_EQUAL, 0, len(body), numbers()[name]), *body]


def _install(steps: list[_Step], flags: int) -> int:
    absent = _FAIL | errno.ENOSYS
    program = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 1, 0, MACHINES[os.uname().machine][0]),
        (_ANSWER, 0, 0, absent),
        (_LOAD, 0, 0, 0),
        *_answer_if(_IF_AT_LEAST, _X32_NUMBERING, absent),
        *_answer_if(_IF_EQUAL, _IO_URING_SETUP, absent),  # it can make sockets too
        *steps,
        (_ANSWER, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return call("syscall", numbers()["seccomp"], _SET_MODE_FILTER, flags, header)
