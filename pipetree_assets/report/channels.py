"""Sends a message to Slack, Teams, an SMTP server, a webhook or any other service that Apprise knows."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from pipetree_assets.config.notifications import Channel
from pipetree_assets.errors import PipetreeError, missing_extra
from pipetree_assets.report.deadline import trouble_with
from pipetree_assets.report.digest import one_line, shorten
from pipetree_assets.report.mail import Mail

_KINDS = {"failure": "failure", "warning": "warning", "recovery": "success"}
# A chat would make a mention or a link of what follows these, unless an invisible space parts the two.
_ACTIVE = re.compile(r"<(?=[!@#/\w])|@(?=\w)|\](?=\()")
_AS_IT_IS = ("mailto", "json", "form", "xml")


def send_to_channel(
    mail: Mail, occasion: str, channel: Channel, name: str, resolve: Callable[[Any], Any]
) -> str | None:
    """Returns the warning to log if there was trouble."""
    urls: list[str] = []

    def send() -> None:
        urls.append(str(resolve(channel.url)).strip())
        _notify(urls[0], mail, _KINDS[occasion])

    if (trouble := trouble_with(send)) is None:
        return None
    # Any part of such a URL may be its secret.
    for part in sorted({part for url in urls for part in re.findall(r"[^/:@?&=]{4,}", url)[1:]}, key=len, reverse=True):
        trouble = trouble.replace(part, "***")
    cause = shorten(one_line(trouble.removeprefix("PipetreeError: ")), 500)
    return f"The message to {name} may not have been sent: {cause}"


def _notify(url: str, mail: Mail, kind: str) -> None:
    try:
        from apprise import Apprise, NotifyFormat, OverflowMode
    except ImportError:
        raise missing_extra("channels", "Sending to a channel") from None
    service = Apprise.instantiate(url)
    if service is None and url.lower().startswith(("http://", "https://")):
        service = Apprise.instantiate(url := _plain_webhook(url))
    if service is None:
        raise PipetreeError("Apprise does not understand its `url`")
    title, body = mail.subject, mail.text
    if not url.lower().startswith(_AS_IT_IS):
        title, body = (_ACTIVE.sub("\\g<0>\u200b", text) for text in (title, body))
        # A chat refuses a message that is too long. Apprise knows each one's limit, but cuts only when asked.
        if service.overflow_mode is OverflowMode.UPSTREAM:
            service.overflow_mode = OverflowMode.TRUNCATE
        # Discord counts the line break between title and body, and Apprise does not.
        service.overflow_buffer = max(service.overflow_buffer, len("\r\n"))
    with Apprise(service).notify(body, title, kind, body_format=NotifyFormat.TEXT) as result:
        if not result:
            raise PipetreeError(" ".join(entry.message for entry in result.logs()) or result.status.name.lower())


def _plain_webhook(url: str) -> str:
    """In Apprise's URL for posting JSON, a parameter of the request itself starts with `-`."""
    parts = urlsplit(url)
    query = urlencode([(f"-{name}", value) for name, value in parse_qsl(parts.query, keep_blank_values=True)])
    return f"{parts.scheme.replace('http', 'json')}://{parts.netloc}{parts.path}?{query}".removesuffix("?")
