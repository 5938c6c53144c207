"""What the environment says about reaching a bus: credentials, TLS and replicas."""

import base64
import os
import re
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from common.base.errors import NightcrewError

PREFIX = "NIGHTCREW_NATS_"
TOKEN, USER, PASSWORD, CREDS, CA, CERT, KEY, REPLICAS = (
    PREFIX + name
    for name in ("TOKEN", "USER", "PASSWORD", "CREDS", "CA", "CERT", "KEY", "REPLICAS")
)
# Set by `run` for its own roles, whose bus takes a token and none of the user's other settings.
PRIVATE = "NIGHTCREW_PRIVATE_BUS"

MOST_REPLICAS = 5
_CREDS = re.compile(
    rb"BEGIN NATS USER JWT-+\s+([\w.=-]+)\s.*BEGIN USER NKEY SEED-+\s+(SU[A-Z2-7]{56})\s", re.DOTALL
)


@dataclass(frozen=True, slots=True)
class BusAccess:
    # Arguments of the client's `connect`.
    options: dict[str, Any] = field(repr=False)
    replicas: int | None = None


def is_private() -> bool:
    return bool(os.environ.get(PRIVATE))


def secret_files() -> dict[str, Path]:
    """The files that would let a command onto the bus, by the variable that names each."""
    names = () if is_private() else (CREDS, KEY if _value(KEY) else CERT)
    return {name: _path(name) for name in names if _value(name)}


def from_environment() -> BusAccess:
    if is_private():
        return BusAccess({"token": _value(TOKEN)})
    return BusAccess({**_login(), "tls": _tls()}, _replicas())


def advice(cause: BaseException) -> str:
    """What to do about a connection that failed."""
    text = str(cause).lower()
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"Set {CA} to the authority that signed its certificate, and use a name that it has."
    given = [name for name in (TOKEN, USER, PASSWORD, CREDS) if _value(name)]
    login = f"Correct {' and '.join(given)}."
    if not given:
        login = f"Set {TOKEN}, or {USER} and {PASSWORD}, or {CREDS}."
    certificate = f"If it asks for a client certificate, set {CERT} and {KEY} to one it trusts."
    if "authorization" in text or "authentication" in text:
        return login
    if "secure connection" in text:
        return f"Turn TLS on in the server, or unset {CA} and {CERT} and write nats:// in --nats."
    if isinstance(cause, ssl.SSLError):
        return certificate
    # A server that turns a client away may hang up before its reason has been read.
    if isinstance(cause, ConnectionResetError | BrokenPipeError):
        return f"{login} {certificate}"
    return f"Start one with `nats-server -js`, or correct --nats and {TOKEN}."


def _value(name: str) -> str | None:
    # A secret that was made with `echo` ends in a newline.
    return os.environ.get(name, "").strip("\r\n") or None


def _path(name: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(_value(name) or "")))


def _read(name: str) -> bytes:
    path = _path(name)
    # The value is not repeated unless it is a path, as it may be the secret itself.
    if "-----" in str(path) or "\n" in str(path):
        raise NightcrewError(f"{name} takes a file's path, not its contents. Put them in a file.")
    if not os.path.isfile(path):
        raise NightcrewError(f"{name} names {path}, which is not a file. Correct the path.")
    try:
        return path.read_bytes()
    except OSError as error:
        raise NightcrewError(
            f"{name} names {path}, which cannot be read: {error.strerror}. Check its permissions."
        ) from None


def _require(given: str, needed: str) -> None:
    if _value(given) and not _value(needed):
        raise NightcrewError(f"{given} is set, but {needed} is not. Set both, or neither.")


def _login() -> dict[str, Any]:
    _require(USER, PASSWORD)
    _require(PASSWORD, USER)
    ways = [name for name in (TOKEN, USER, CREDS) if _value(name)]
    if len(ways) > 1:
        raise NightcrewError(f"{' and '.join(ways)} are each a way to log in. Keep one.")
    if ways == [CREDS]:
        creds = _Creds()
        return {"signature_cb": creds.sign, "user_jwt_cb": lambda: creds.jwt}
    return {"token": _value(TOKEN), "user": _value(USER), "password": _value(PASSWORD)}


class _Creds:
    """The client's own reader never returns from a file that lacks a JWT."""

    def __init__(self) -> None:
        self._load()

    def _load(self) -> None:
        import nkeys

        with suppress(nkeys.NkeysError, ValueError):
            if found := _CREDS.search(_read(CREDS)):
                self._pair, self.jwt = nkeys.from_seed(bytearray(found[2])), found[1]
                return
        raise NightcrewError(
            f"{CREDS} names {_path(CREDS)}, which does not hold a user's JWT and seed. "
            "Write one with `nsc generate creds`."
        )

    def sign(self, nonce: str) -> bytes:
        # Read for each connection, as credentials expire and their file is replaced.
        with suppress(NightcrewError):
            self._load()
        return base64.b64encode(self._pair.sign(nonce.encode()))


def _tls() -> ssl.SSLContext | None:
    _require(KEY, CERT)
    given = {name: _read(name) for name in (CA, CERT, KEY) if _value(name)}
    if not given:
        return None
    try:
        context = ssl.create_default_context(cafile=_path(CA) if CA in given else None)
    except ssl.SSLError:
        raise NightcrewError(
            f"{CA} names {_path(CA)}, which holds no certificate. Give the authority's PEM file."
        ) from None
    if CERT in given:
        try:
            # With no password given, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(_path(CERT), _path(KEY) if KEY in given else None, password="")
        except ssl.SSLError:
            raise NightcrewError(
                f"{CERT} and {KEY} are not a certificate and its key. "
                "Set both to PEM files that belong together, the key without a passphrase."
            ) from None
    return context


def _replicas() -> int | None:
    if (text := _value(REPLICAS)) is None:
        return None
    if text.strip() not in map(str, range(1, MOST_REPLICAS + 1)):
        raise NightcrewError(
            f"{REPLICAS} is {text[:40]!r}. Make it a number from 1 to {MOST_REPLICAS}, such as 3."
        )
    return int(text)
