"""The supervisor where there is no bubblewrap: confines one command and outlasts its tree.

    The arguments of `main`: FOLDER [RULE ...] -- PROGRAM [ARGUMENT ...]

| Rule | Meaning |
|---|---|
| `landlock=N` | Confine the command, as version N of Landlock can |
| `r`, `w` or `s`, and a path | What it may do there |
| `temp=PATH` | Make this link to `TMPDIR` for as long as it runs, and give it that name instead |
| `offline` | Close the network |
| `service=HOST:PORT` | While offline, it may connect there |
| `loopback` | While offline, it may listen on loopback and connect to its own listeners |

This runs in a new interpreter for each command, so it imports little. `process.py` explains stdin.
"""

import os
import select
import stat
import struct
import sys

from common.sandbox import socket_filter
from common.sandbox.kernel import call, drop_capabilities

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal

    from common.sandbox.socket_supervisor import SocketSupervisor
else:
    # `signal` only wraps this in enums, whose import takes as long as the interpreter's start.
    import _signal as signal

# The Landlock versions that first govern these.
ABI_TRUNCATE, ABI_TCP, ABI_SIGNALS, ABI_UNIX_SOCKETS = 3, 4, 6, 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_FILE = 1, 2, 4, 8, 32
_MAKE_REG, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 8, 1 << 14, 1 << 15, 1 << 16
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_RIGHTS = {
    "r": _EXECUTE | _READ_FILE | _READ_DIR,
    "w": -1,
    # A folder shared with the host: files by name, but no listing.
    "s": _READ_FILE | _WRITE_FILE | _TRUNCATE | _MAKE_REG | _REMOVE_FILE,
}


def landlock_abi() -> int:
    """The kernel's Landlock version. Raises OSError if it has none."""
    return call("syscall", _CREATE_RULESET, 0, 0, 1)


def _values(rules: list[str], name: str) -> list[str]:
    return [rule.partition("=")[2] for rule in rules if rule.startswith(f"{name}=")]


def _socket_supervisor(rules: list[str], abi: int) -> "SocketSupervisor | None":
    services = _values(rules, "service")
    if not (abi and "offline" in rules and (services or "loopback" in rules)):
        return None
    from common.sandbox.socket_supervisor import SocketSupervisor

    return SocketSupervisor(
        services,
        may_listen="loopback" in rules,
        guards_tcp=abi >= ABI_TCP,
        guards_unix=abi >= ABI_UNIX_SOCKETS,
    )


def _confine(rules: list[str], abi: int, sockets: "SocketSupervisor | None") -> None:
    known_rights = 14 + (abi >= ABI_TRUNCATE) + (abi >= 5) + (abi >= ABI_UNIX_SOCKETS)
    handled = (1 << known_rights) - 1
    scopes = 0b11 if abi >= ABI_SIGNALS else 0  # abstract sockets and signals
    tcp = 0b11 if sockets and abi >= ABI_TCP else 0  # only the supervisor binds and connects
    attributes = struct.pack("QQQ", handled, tcp, scopes)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for rule in rules:
        if rule[1] == "/":
            _allow(ruleset, rule[1:], _RIGHTS[rule[0]] & handled)

    # Without new privileges, root does not get its capabilities back at the next exec.
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    drop_capabilities()
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    if sockets:
        sockets.submit()
    elif "offline" in rules:
        socket_filter.forbid_sockets(allow_unix=abi >= ABI_UNIX_SOCKETS)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except (FileNotFoundError, PermissionError):
        return
    # Paths arrive resolved, so a link on the way is one that a command has planted since.
    if os.readlink(f"/proc/self/fd/{descriptor}") == path:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _FILE_RIGHTS
        call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    os.close(descriptor)


def _become(
    folder: str, rules: list[str], abi: int, sockets: "SocketSupervisor | None", command: list[str]
) -> None:
    try:
        os.setsid()
        os.chdir(folder)
        if sys.platform == "linux":
            call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)
        if abi:
            _confine(rules, abi, sockets)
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


def _link_to_temp(link: str) -> bool:
    try:
        os.symlink(os.environ["TMPDIR"], link)
    except OSError:
        return False  # The long name serves all but a few programs.
    os.environ["TMPDIR"] = link
    return True


def main(arguments: list[str]) -> int:
    divider = arguments.index("--")
    if sys.platform == "linux":
        call("prctl", _PR_SET_CHILD_SUBREAPER, 1)
    rules = arguments[1:divider]
    abi = max(map(int, _values(rules, "landlock")), default=0)
    sockets = _socket_supervisor(rules, abi)
    links = [*filter(_link_to_temp, _values(rules, "temp"))]
    shell = os.fork()
    if not shell:
        _become(arguments[0], rules, abi, sockets, arguments[divider + 1 :])
    try:
        if sockets:
            sockets.start()
        return _wait(shell)
    finally:
        _kill_tree(shell)
        for link in filter(os.path.islink, links):
            os.unlink(link)
