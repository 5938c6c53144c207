"""Which of this process's environment variables a command inherits."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_EVERYDAY = re.compile(r"LANG|LANGUAGE|LC_[A-Z]+|TZ|USER|LOGNAME|SHELL|TERM")

# These choose among installed toolchains. Those that name a writable cache are left out, so
# that the cache falls into the private home.
_TOOLCHAIN = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "PYENV_ROOT", "PYENV_VERSION"),
    *("RBENV_ROOT", "RBENV_VERSION", "NVM_DIR", "NVM_BIN", "RUSTUP_TOOLCHAIN"),
    *("JAVA_HOME", "GOROOT", "LD_LIBRARY_PATH", "LOCALE_ARCHIVE"),
)
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"),
)
_PROXIES = "(https?|ftp|all|no)_proxy"
_ROUTES = re.compile(
    rf"{_PROXIES}|pip_(extra_)?index_url|pip_trusted_host"
    r"|uv_(default_index|index_url|native_tls)|npm_config_registry|goproxy"
    r"|corepack_(npm_registry|integrity_keys)|yarn_(npm_registry_server|registry)",
    re.IGNORECASE,
)
# Without these, the tools retry the network for many seconds, though they have all they need.
OFFLINE = {"UV_OFFLINE": "1", "CARGO_NET_OFFLINE": "true"}
# Greedy, because people leave an `@` in a password unescaped.
_LOGIN = re.compile(r"(?<!\S)(\w+://)?\S*@")


def inherited(names: Iterable[str]) -> dict[str, str]:
    """What every command gets, with the variables that the mission names."""
    wanted = {*_TOOLCHAIN, *names}
    kept = {k: v for k, v in os.environ.items() if k in wanted or _EVERYDAY.fullmatch(k)}
    return {"PATH": os.environ.get("PATH", os.defpath), **kept}


def network_settings(*, proxies: bool) -> dict[str, str]:
    """Certificates, package indexes and perhaps proxies, with no logins in their addresses."""
    routes = {
        name: _LOGIN.sub(r"\1", value)
        for name, value in os.environ.items()
        if _ROUTES.fullmatch(name) and (proxies or not re.fullmatch(_PROXIES, name.lower()))
    }
    return routes | {name: os.environ[name] for name in _CERTIFICATES if name in os.environ}


def certificate_paths() -> list[Path]:
    values = (os.environ.get(name, "") for name in _CERTIFICATES)
    return [Path(part) for value in values for part in value.split(":") if os.path.isabs(part)]
