"""One try at handing a notice to Slack, a webhook or a mail server.

A channel's URL is a credential, so it comes from the environment and appears in no message.
"""

import asyncio
import email.utils
import html
import os
import smtplib
import ssl
from contextlib import suppress
from email.message import EmailMessage
from urllib.parse import SplitResult, unquote, urlsplit

from common.base.errors import NightcrewError
from common.base.record import Record
from common.base.text import one_line
from common.base.web import LOOPBACK, retry_after
from common.domain.mission.mission import Channel
from nightcrew.delivery.notify.notices import Notice

TRY_SECONDS = 20.0

_SCHEMES = {"slack": ("https", "http"), "webhook": ("https", "http"), "email": ("smtp", "smtps")}


class ChannelResponse(Record, frozen=True):
    accepted: bool
    detail: str = ""
    # Another try would go the same way.
    final: bool = False
    retry_after: float | None = None


def address(channel: Channel) -> SplitResult:
    """Raises if the variable is unset, or holds no URL for this kind of channel."""
    name, schemes = channel.url_env, _SCHEMES[channel.kind]
    if not (value := os.environ.get(name, "").strip()):
        raise NightcrewError(f"[[notify]] needs a URL, and {name} is not set. Export {name}.")
    with suppress(ValueError):
        url = urlsplit(value)
        if url.scheme in schemes and url.hostname and url.port != 0 and value.isprintable():
            return url
    raise NightcrewError(f"{name} holds no URL that begins with {schemes[0]}://. Export it again.")


async def send(channel: Channel, notice: Notice, identity: str) -> ChannelResponse:
    """`identity` is the same on every try, so that a receiver can drop a repeat."""
    try:
        url = address(channel)
    except NightcrewError as error:
        return ChannelResponse(False, str(error), final=True)
    if channel.kind == "email":
        return await asyncio.to_thread(_mail, url, _letter(channel, notice, identity))
    if channel.kind == "slack":
        # Slack pings through <!…> and <@…>, and its look-alikes through a plain @name.
        text = html.escape(f"{notice.title}\n{notice.body}", quote=False).replace("@", "@\u2060")
        return await _post(url, {"text": text, "mrkdwn": False, "unfurl_links": False}, identity)
    fields = {key: getattr(notice, key) for key in ("key", "kind", "run", "title", "body")}
    return await _post(url, {"id": identity, **fields}, identity)


async def _post(url: SplitResult, body: dict[str, object], identity: str) -> ChannelResponse:
    import httpx2

    try:
        async with (
            asyncio.timeout(TRY_SECONDS),
            httpx2.AsyncClient(timeout=None, trust_env=url.hostname not in LOOPBACK) as client,
            client.stream(
                "POST", url.geturl(), json=body, headers={"Idempotency-Key": identity}
            ) as answer,
        ):
            status, pause = answer.status_code, retry_after(answer.headers)
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        return ChannelResponse(False, f"no answer ({type(error).__name__})")
    passing = status in (408, 425, 429) or status >= 500
    return ChannelResponse(answer.is_success, f"HTTP {status}", not passing, pause)


def _letter(channel: Channel, notice: Notice, identity: str) -> EmailMessage:
    letter = EmailMessage()
    letter["Subject"] = f"nightcrew: {one_line(notice.title)}"
    letter["From"], letter["To"] = channel.sender or channel.to[0], ", ".join(channel.to)
    letter["Message-ID"] = f"<{identity}@nightcrew.invalid>"
    letter["Date"], letter["Auto-Submitted"] = email.utils.formatdate(), "auto-generated"
    letter.set_content(notice.body, cte="quoted-printable")
    return letter


def _mail(url: SplitResult, letter: EmailMessage) -> ChannelResponse:
    host, port, trust = url.hostname or "", url.port or 0, ssl.create_default_context()
    try:
        with (
            smtplib.SMTP_SSL(host, port, "localhost", timeout=TRY_SECONDS, context=trust)
            if url.scheme == "smtps"
            else smtplib.SMTP(host, port, "localhost", timeout=TRY_SECONDS)
        ) as server:
            server.ehlo()
            # A password never crosses a network in the clear.
            must = url.username and host not in LOOPBACK
            if url.scheme == "smtp" and (must or server.has_extn("starttls")):
                server.starttls(context=trust)
            if url.username:
                server.login(unquote(url.username), unquote(url.password or ""))
            refused = server.send_message(letter)
    except smtplib.SMTPResponseException as error:
        return ChannelResponse(False, f"SMTP {error.smtp_code}", final=error.smtp_code >= 500)
    except smtplib.SMTPRecipientsRefused as error:
        code = min(code for code, _ in error.recipients.values())
        return ChannelResponse(False, f"SMTP {code} for every recipient", final=code >= 500)
    except smtplib.SMTPNotSupportedError as error:
        return ChannelResponse(False, one_line(str(error)), final=True)
    except (OSError, UnicodeError) as error:
        return ChannelResponse(False, f"no answer ({type(error).__name__})")
    return ChannelResponse(
        True, f"SMTP 250, but not for {', '.join(refused)}" if refused else "SMTP 250"
    )
