"""Stands before every route: checks Host, Origin and the token, and adds the security headers."""

import hmac
from collections.abc import Sequence
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nightcrew.server.http.address import DashboardAccess, ip_address, name_in

SIGN_IN = "/api/session"
COOKIE_SECONDS = 30 * 24 * 3600

_HEADERS = {
    # Trusted types make the browser itself refuse innerHTML and its kin.
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}


class OpenRoute(Route):
    """Needs no token: it holds nothing private, or checks its callers itself."""


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        routes: Sequence[BaseRoute],
        access: DashboardAccess,
        port: int,
        locked_page: Response,
    ) -> None:
        self._app, self._access, self._locked_page = app, access, locked_page
        self._open = [route for route in routes if isinstance(route, OpenRoute)]
        # Browsers share a host's cookies between its ports.
        self._cookie = f"nightcrew-{port}"
        self._session = hmac.new(access.token.encode(), b"session", "sha256").hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        responder = self._intercept(Request(scope)) or self._app
        await responder(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        authority, origin = request.headers.get("host", ""), request.headers.get("origin")
        host = name_in(authority) or ""
        is_open = any(route.matches(request.scope)[0] != Match.NONE for route in self._open)
        # Scrapers and probes come by address, and only a name can be rebound to this machine.
        if host not in self._access.hosts and not (is_open and ip_address(host)):
            return refusal(403, "This host name is not allowed. Serve it with --allow-host NAME.")
        if origin not in (None, f"http://{authority}", f"https://{authority}"):
            return refusal(403, "Requests from other sites are refused.")
        if is_open:
            return None
        path, reading = request.scope["path"], request.method in ("GET", "HEAD")
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(bearer, self._access.token):
            return self._with_cookie(request, JSONResponse({})) if path == SIGN_IN else None
        if reading and _same(request.query_params.get("token", ""), self._access.token):
            # The token leaves the address bar. A single slash keeps the redirect on this site.
            rest = request.url.remove_query_params("token").query
            target = "/" + quote(path.lstrip("/")) + (f"?{rest}" if rest else "")
            return self._with_cookie(request, RedirectResponse(target, 303))
        if _same(request.cookies.get(self._cookie, ""), self._session):
            return None if reading or origin else refusal(403, "Steering needs an Origin header.")
        if reading and "text/html" in request.headers.get("accept", ""):
            return self._locked_page
        return refusal(401, "The token is missing or wrong. Open the address that was printed.")

    def _with_cookie(self, request: Request, response: Response) -> Response:
        secure = request.headers.get("x-forwarded-proto") == "https"
        response.set_cookie(
            self._cookie, self._session, COOKIE_SECONDS, secure=secure, httponly=True
        )
        return response


def refusal(status: int, why: str) -> Response:
    challenge = {"www-authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": why}, status, challenge)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
