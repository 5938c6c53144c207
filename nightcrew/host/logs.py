"""A role process's log: one JSON object a line on stderr, or plain text for a terminal."""

import json
import logging
import os
import re
import select
import stat
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from types import TracebackType
from urllib.parse import unquote

from common.base.masking import Secrets
from common.base.text import printable
from common.runtime.telemetry import log_context
from common.runtime.telemetry.log_context import Subject

log = logging.getLogger("nightcrew.logs")

_OWN_PACKAGES = ("common", "planner", "worker", "judge", "nightcrew")
_NOTHING = Subject()
_URL_LOGIN = re.compile(r"(?<=://)[^/@\s]+@")
# A short password would be found in ordinary words. Within a URL it is masked all the same.
_SHORTEST_PASSWORD = 8


def as_json(
    at: float, level: str, role: str | None, subject: Subject, message: str, **more: object
) -> str:
    """In ASCII, so that no locale can garble it and no text in it can steer a terminal."""
    clock = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at))
    head = {"time": f"{clock}.{int(at % 1 * 1000):03}Z", "level": level, "role": role}
    return json.dumps({**head, **asdict(subject), "message": message, **more})


def start(role: str, nats: str) -> None:
    """Send all that this process and its libraries have to say through one masking handler."""
    handler = _Stderr()
    handler.setFormatter(_Lines(role, nats, for_people=sys.stderr.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in _OWN_PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging.captureWarnings(True)
    sys.excepthook = _uncaught
    threading.excepthook = lambda it: _uncaught(it.exc_type, it.exc_value, it.exc_traceback)
    sys.unraisablehook = lambda it: _uncaught(it.exc_type, it.exc_value, it.exc_traceback)


def _uncaught(
    kind: type[BaseException], error: BaseException | None, traceback: TracebackType | None
) -> None:
    log.error("uncaught %s", kind.__name__, exc_info=error and (kind, error, traceback))


class _Lines(logging.Formatter):
    def __init__(self, role: str, nats: str, *, for_people: bool) -> None:
        super().__init__()
        self._role, self._for_people = role, for_people
        given = (login[:-1].rpartition(":")[2] for login in _URL_LOGIN.findall(nats))
        forms = (form for password in given for form in (password, unquote(password)))
        self._passwords = {form: "--nats" for form in forms if len(form) >= _SHORTEST_PASSWORD}
        self._learn_secrets()

    def format(self, record: logging.LogRecord) -> str:
        if self._variables != len(log_context.key_variables):
            self._learn_secrets()
        subject, level = log_context.subject.get() or _NOTHING, record.levelname.lower()
        # Masked before it is encoded, since an escaped secret would not be recognised.
        message, more = self._mask(record.getMessage()), dict(getattr(record, "fields", ()))
        if record.exc_info:
            more["traceback"] = self._mask(self.formatException(record.exc_info))
        if not self._for_people:
            return as_json(
                record.created, level, self._role, subject, message, logger=record.name, **more
            )
        about = " ".join(filter(None, (subject.run, subject.task, subject.job)))
        head = f"{self.formatTime(record)} {record.levelname}" + (f" [{about}]" if about else "")
        return printable(f"{head} {message}\n{more.get('traceback', '')}".rstrip())

    def _learn_secrets(self) -> None:
        variables = tuple(log_context.key_variables)
        self._variables, self._secrets = len(variables), Secrets(variables)
        self._secrets.names |= self._passwords

    def _mask(self, text: str) -> str:
        text = self._secrets.mask(text)
        return _URL_LOGIN.sub("[secret]@", text) if "@" in text else text


class _Stderr(logging.Handler):
    """Drops lines while a pipe is full. Waiting for its reader would stop every job's heartbeat."""

    def __init__(self) -> None:
        super().__init__()
        self._dropped, self._pipe = 0, None
        with suppress(OSError):
            mode = os.fstat(sys.stderr.fileno()).st_mode
            if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
                self._pipe = select.poll()
                self._pipe.register(sys.stderr, select.POLLOUT)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
        except Exception as error:  # The standard report of this would print unmasked arguments.
            text = self._own(f"a line of {record.name} could not be formatted: {type(error)}")
        if self._pipe and not self._pipe.poll(0):
            self._dropped += 1
            return
        if self._dropped:
            notice = self._own(f"{self._dropped} lines were dropped, since nothing read them")
            text, self._dropped = f"{notice}\n{text}", 0
        # A full disk or a closed pipe costs the line, and not the job.
        with suppress(OSError, ValueError):
            sys.stderr.write(f"{text}\n")
            sys.stderr.flush()

    def _own(self, message: str) -> str:
        return self.format(logging.LogRecord(__name__, logging.WARNING, "", 0, message, None, None))
