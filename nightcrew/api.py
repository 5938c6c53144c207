"""Starts a run from Python, and follows it.

    with start("nightcrew.toml") as run:
        for event in run.events():
            print(event.task, event.message)
        print(run.wait().status)

The run is a process of its own, so a slow reader never holds it up. Nothing here imports `common`,
which may be the name of one of the calling program's own modules.
"""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal, Self

import msgspec
from msgspec import Struct

from nightcrew.host import own_command

__all__ = [
    "Event",
    "NightcrewError",
    "PullRequest",
    "Run",
    "Summary",
    "TaskSummary",
    "Usage",
    "start",
]

_POLL_SECONDS = 0.05


class NightcrewError(Exception):
    """The run was refused, or its process died. The message names the cause and the fix."""


class Event(Struct, frozen=True):
    """One line of `nightcrew logs`."""

    time: float
    # The kind of log event that it tells of, such as "JobFinished" or "RunEnded".
    kind: str
    message: str
    # The task that it concerns, and the state that it left that task in.
    task: str | None = None
    task_state: str | None = None
    # With `repo.each`: the one that it concerns.
    repository: str | None = None


class TaskSummary(Struct, frozen=True):
    id: str
    title: str
    paths: tuple[str, ...]
    state: str
    attempts: int
    reason: str | None
    cause: str | None
    commit: str | None


class Usage(Struct, frozen=True):
    model_calls: int
    input_tokens: int
    output_tokens: int
    usd: float


class PullRequest(Struct, frozen=True):
    url: str
    number: int
    branch: str
    state: str


class Summary(Struct, frozen=True):
    """The main fields of `nightcrew run --json`."""

    run: str | None
    # Only one of `repositories` can be "refused".
    status: Literal[
        "succeeded", "incomplete", "cancelled", "stopped", "interrupted", "running", "refused"
    ]
    reason: str | None
    branch: str | None
    base: str | None
    head: str | None
    tasks: tuple[TaskSummary, ...]
    gate_runs: int
    usage: Usage
    pull_requests: tuple[PullRequest, ...] = ()
    probe_runs: int = 0
    redos: int = 0
    # With `repo.each`, the tasks and branches are in these, each of which names its `repository`.
    repositories: tuple["Summary", ...] = ()
    repository: str | None = None


class _Outcome(Struct):
    status: str
    reason: str | None


class Run:
    """Made by `start`. Leaving a `with` block interrupts it, if it is still going."""

    def __init__(self, arguments: list[str], env: Mapping[str, str]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="nightcrew-")
        self._events, self._out, self._err = (Path(self._folder.name, n) for n in "eor")
        self._events.touch()
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self._process = subprocess.Popen(
                [*own_command.COMMAND, *arguments],
                env={**env, own_command.EVENTS_VARIABLE: str(self._events)},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.interrupt()
        self._process.wait()

    def events(self) -> Iterator[Event]:
        """All that has happened since `start`, and the rest as it comes, until the run rests."""
        with self._events.open("rb") as file:
            line = b""
            while True:
                over = self._process.poll() is not None
                line += file.readline()
                if line.endswith(b"\n"):
                    yield msgspec.json.decode(line, type=Event)
                    line = b""
                elif over:
                    return
                else:
                    time.sleep(_POLL_SECONDS)

    def wait(self, timeout: float | None = None) -> Summary:
        """Raises `NightcrewError` if the run was refused or died, and `TimeoutError`."""
        try:
            code = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"the run is still going after {timeout} s") from None
        if not (printed := self._out.read_bytes()):
            last_words = self._err.read_text(errors="replace")[-1000:]
            raise NightcrewError(f"nightcrew ended with code {code}. Start it again.\n{last_words}")
        outcome = msgspec.json.decode(printed, type=_Outcome)
        if outcome.status == "refused":
            raise NightcrewError(outcome.reason)
        return msgspec.json.decode(printed, type=Summary)

    def interrupt(self) -> None:
        """As Ctrl-C: what is finished is kept, and a run on a fleet goes on."""
        self._process.send_signal(signal.SIGTERM)


def start(
    file: str | os.PathLike[str] = "nightcrew.toml",
    *,
    workers: int = 4,
    fresh: bool = False,
    nats: str | None = None,
    env: Mapping[str, str] | None = None,
) -> Run:
    """Start a mission's run or resume it, on this machine or with `nats` on a fleet."""
    where = ["submit", "--wait", f"--nats={nats}"] if nats else ["run", f"--workers={workers}"]
    arguments = [*where, "--json", *["--fresh"] * fresh, "--", os.fspath(file)]
    return Run(arguments, os.environ if env is None else env)
