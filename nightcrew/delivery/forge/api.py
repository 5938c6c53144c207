"""HTTP to a forge. Nothing is repeated here: only the caller knows what to look at first."""

import asyncio
import email.utils
import ssl
import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import cache
from typing import TypeVar

import httpx2
import msgspec

from common.base.text import one_line
from common.base.web import LOOPBACK, retry_after
from nightcrew.delivery.forge.errors import Declined, Silent, Unsettled
from nightcrew.delivery.forge.pace import pace_of
from nightcrew.delivery.forge.target import ForgeTarget

T = TypeVar("T")

# GitHub gives up on a request after 10 seconds.
REQUEST_SECONDS = 15.0
LONGEST_PAUSE = 120.0
# What GitHub asks for after a secondary rate limit that names no time.
_UNNAMED_PAUSE = 60.0
_MOST_REDIRECTS, _MOST_PAGES = 3, 100


class Api:
    def __init__(self, target: ForgeTarget, patience: float = LONGEST_PAUSE) -> None:
        """`patience` is how long to wait for a rate limit that an earlier request has met."""
        self._target, self._token, self._patience = target, target.token(), patience
        self._root = httpx2.URL(target.api_url)
        self.pace = pace_of(target.kind, self._root.netloc.decode())
        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": "nightcrew"}
        if target.kind == "github":
            headers["Accept"] = "application/vnd.github+json"
            headers["X-GitHub-Api-Version"] = "2022-11-28"
        remote = self._root.host not in LOOPBACK
        self._client = httpx2.AsyncClient(
            headers=headers, timeout=None, trust_env=remote, verify=_certificates(remote)
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    def turn(self) -> AbstractAsyncContextManager[None]:
        """Waits until a write may go, for a caller who must do something just before it."""
        return self.pace.turn(write=True, patience=self._patience)

    async def call(
        self, method: str, path: str, shape: type[T], body: Mapping[str, object] | None = None
    ) -> T:
        url = httpx2.URL(self._target.api_url + path)
        return self._decoded(await self._exchange(method, url, body), shape)

    async def listing(self, path: str, shape: type[list[T]], **query: str) -> list[T]:
        return [item for page in await self.pages(path, shape, **query) for item in page]

    async def pages(self, path: str, shape: type[T], **query: str) -> list[T]:
        url = httpx2.URL(self._target.api_url + path, params={**query, "per_page": "100"})
        pages: list[T] = []
        for _ in range(_MOST_PAGES):
            answer = await self._exchange("GET", url, None)
            pages.append(self._decoded(answer, shape))
            if not (following := answer.links.get("next", {}).get("url")):
                return pages
            url = self._within(url, following)
        raise Declined(f"{self._root.host} lists over {_MOST_PAGES} pages. Check the forge")

    async def _exchange(
        self, method: str, url: httpx2.URL, body: Mapping[str, object] | None
    ) -> httpx2.Response:
        write = method != "GET"
        async with self.pace.turn(write=write, patience=self._patience):
            try:
                answer = await self._send(method, url, body)
            finally:
                self.pace.count(write=write)
            if answer.is_success:
                # It may have been the last that the forge allows.
                self.pace.pause(_pause(answer.headers) or 0)
                return answer
            raise self._failure(answer, write)

    async def _send(
        self, method: str, url: httpx2.URL, body: Mapping[str, object] | None
    ) -> httpx2.Response:
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                for _ in range(_MOST_REDIRECTS):
                    answer = await self._client.request(method, url, json=body)
                    if not answer.has_redirect_location:
                        break
                    # A project that was renamed answers from its new place.
                    url = self._within(url, answer.headers["location"])
        except TimeoutError:
            raise Silent(f"{self._root.host} gave no answer in time") from None
        except httpx2.HTTPError as error:
            cause = self._safe(str(error)) or type(error).__name__
            raise Unsettled(f"{self._root.host} gave no answer ({cause})") from None
        return answer

    def _within(self, url: httpx2.URL, link: str) -> httpx2.URL:
        """Every request carries the token, so none may leave the API's own origin."""
        with suppress(httpx2.InvalidURL):
            found = url.join(link)
            if (found.scheme, found.netloc) == (self._root.scheme, self._root.netloc):
                return found
        raise Declined(
            f"{self._root.host} points to {self._safe(link)}, which does not get the token. "
            "If the API has moved there, set pull_request.api_url"
        )

    def _failure(self, answer: httpx2.Response, write: bool) -> Declined | Unsettled:
        status, target = answer.status_code, self._target
        said = f"{self._root.host} answered {status}"
        if words := self._safe(_complaint(answer)):
            said += f" ({words})"
        pause = _pause(answer.headers)
        if status == 429 or (status == 403 and (pause is not None or "rate limit" in words)):
            self.pace.pause(pause := _UNNAMED_PAUSE if pause is None else pause)
            return Unsettled(said, pause)
        if status >= 500 or status == 408:
            return Unsettled(said, pause)
        access = "write" if write else "read"
        fix = {
            401: f"Export a valid token as {target.token_env}",
            403: f"Let the token in {target.token_env} {access} pull requests in {target.project}",
            404: f"Check pull_request.project ({target.project}) and api_url, and that the token "
            f"in {target.token_env} can see the project",
        }.get(status, "Check the keys of [pull_request]")
        return Declined(f"{said}. {fix}", words, status)

    def _decoded(self, answer: httpx2.Response, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(answer.content, type=shape)
        except (msgspec.DecodeError, UnicodeError):
            raise Declined(
                f"{self._target.api_url} does not answer as the {self._target.kind} API does. "
                "Correct pull_request.api_url or pull_request.forge"
            ) from None

    def _safe(self, text: str) -> str:
        return one_line(text.replace(self._token, f"[secret: {self._target.token_env}]"), 300)


@cache
def _certificates(trust_env: bool) -> ssl.SSLContext:
    """They are slow to load, and a process may have a client for each of hundreds of runs."""
    return httpx2.create_ssl_context(trust_env=trust_env)


def _complaint(answer: httpx2.Response) -> str:
    def words(value: object) -> str:
        match value:
            case {"message": message, **rest}:
                return words([message, rest.get("errors")])
            case dict():
                return ", ".join(f"{key} {words(item)}" for key, item in value.items())
            case list():
                return ": ".join(filter(None, map(words, value)))
            case _:
                return str(value or "")

    try:
        return words(answer.json())
    except ValueError:
        return ""


def _pause(headers: httpx2.Headers) -> float | None:
    """Until a rate limit is over, by the forge's own clock."""
    if (asked := retry_after(headers)) is not None:
        return asked
    date = email.utils.parsedate_tz(headers.get("date", ""))
    now = email.utils.mktime_tz(date) if date else time.time()
    for prefix in ("x-ratelimit", "ratelimit"):
        reset = headers.get(f"{prefix}-reset", "")
        if headers.get(f"{prefix}-remaining") == "0" and reset.isdecimal():
            return max(1.0, int(reset) - now)
    return None
