"""The supervisor where there is no bubblewrap: confines one command and outlasts its tree.

    The arguments of `main`: FOLDER [RULE ...] -- PROGRAM [ARGUMENT ...]

A rule is `landlock`, `offline`, or `r`, `w` or `s` followed by a path. This runs in a new
interpreter for each command, so it imports little, and nothing of nightcrew. `process.py` explains
stdin.
"""

import ctypes
import errno
import os
import select
import stat
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    # `signal` only wraps this in enums, whose import takes as long as the interpreter's start.
    import _signal as signal

# By machine: the audit architecture and the number of socket(2).
MACHINES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
# The Landlock versions that first govern these.
ABI_TRUNCATE, ABI_SIGNALS, ABI_UNIX_SOCKETS = 3, 6, 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF, _IO_URING_SETUP = 444, 445, 446, 425
_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_FILE = 1, 2, 4, 8, 32
_MAKE_REG, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 8, 1 << 14, 1 << 15, 1 << 16
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_RIGHTS = {
    "r": _EXECUTE | _READ_FILE | _READ_DIR,
    "w": -1,
    # A folder shared with the host: files by name, but no listing.
    "s": _READ_FILE | _WRITE_FILE | _TRUNCATE | _MAKE_REG | _REMOVE_FILE,
}

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes) -> int:
    widened = (ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)
    result: int = getattr(_libc, function)(*widened)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def landlock_abi() -> int:
    """The kernel's Landlock version. Raises OSError if it has none."""
    return _call("syscall", _CREATE_RULESET, 0, 0, 1)


def _confine(rules: list[str]) -> None:
    abi = landlock_abi()
    known_rights = 14 + (abi >= ABI_TRUNCATE) + (abi >= 5) + (abi >= ABI_UNIX_SOCKETS)
    handled = (1 << known_rights) - 1
    scopes = 0b11 if abi >= ABI_SIGNALS else 0  # abstract sockets and signals
    attributes = struct.pack("QQQ", handled, 0, scopes)
    ruleset = _call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for rule in rules:
        if rule[1] == "/":
            _allow(ruleset, rule[1:], _RIGHTS[rule[0]] & handled)

    # Without new privileges, root does not get its capabilities back at the next exec.
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    if "offline" in rules:
        _forbid_sockets(allow_unix=abi >= ABI_UNIX_SOCKETS)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except (FileNotFoundError, PermissionError):
        return
    # Paths arrive resolved, so a link on the way is one that a command has planted since.
    if os.readlink(f"/proc/self/fd/{descriptor}") == path:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _FILE_RIGHTS
        _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    os.close(descriptor)


def _forbid_sockets(*, allow_unix: bool) -> None:
    """Landlock alone leaves protocols open, so a seccomp filter refuses the sockets."""
    architecture, socket_call = MACHINES[os.uname().machine]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    allow, refuse, absent = 0x7FFF0000, 0x50000 | errno.EACCES, 0x50000 | errno.ENOSYS
    program = [  # operation, steps to skip if true, steps to skip if false, operand
        (load, 0, 0, 4),
        (if_equal, 0, 9, architecture),
        (load, 0, 0, 0),
        (if_at_least, 7, 0, 0x40000000),  # the x32 numbering
        (if_equal, 6, 0, _IO_URING_SETUP),  # it can make sockets too
        (if_equal, 0, 4, socket_call),
        (load, 0, 0, 16),
        (if_equal, 0, 1, 1),  # AF_UNIX
        (answer, 0, 0, allow if allow_unix else refuse),
        (answer, 0, 0, refuse),
        (answer, 0, 0, allow),
        (answer, 0, 0, absent),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    _call("prctl", _PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)))


def _become(folder: str, rules: list[str], command: list[str]) -> None:
    try:
        os.setsid()
        os.chdir(folder)
        if sys.platform == "linux":
            _call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)
        if "landlock" in rules:
            _confine(rules)
        os.write(0, b"\n")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execv(command[0], command)
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def _wait(shell: int) -> int:
    """The shell's exit code, or that of a kill if nightcrew hangs up or we are told to stop."""
    wakeups, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    while True:
        child, status = os.waitpid(-1, os.WNOHANG)
        if child == shell:
            code = os.waitstatus_to_exitcode(status)
            return 128 - code if code < 0 else code
        if not child:
            hung_up = 0 in select.select([0, wakeups], [], [])[0]
            if hung_up or set(os.read(wakeups, 4096)) != {signal.SIGCHLD}:
                return 128 + signal.SIGKILL


def _kill_tree(shell: int) -> None:
    """Orphans become our children, so killing children until none is left kills them all."""
    _kill(-shell)
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for child in _children():
                    _kill(child)
                os.wait()
    except ChildProcessError:
        return


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                parent = file.read().rpartition(b")")[2].split()[1]
        except (OSError, IndexError):
            continue
        if int(parent) == os.getpid():
            found.append(int(name))
    return found


def _kill(target: int) -> None:
    try:
        os.kill(target, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return


def main(arguments: list[str]) -> int:
    divider = arguments.index("--")
    if sys.platform == "linux":
        _call("prctl", _PR_SET_CHILD_SUBREAPER, 1)
    shell = os.fork()
    if not shell:
        _become(arguments[0], arguments[1:divider], arguments[divider + 1 :])
    try:
        return _wait(shell)
    finally:
        _kill_tree(shell)
