"""Gives one message to the e-mail and to each channel that wants it, all at once."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pipetree_assets.config.notifications import Notifications
from pipetree_assets.report.channels import send_to_channel
from pipetree_assets.report.mail import Mail, send_mail
from pipetree_assets.sources.secrets import Secrets

_GRAVEST_FIRST = ("failure", "warning", "recovery")


def notify(
    mail: Mail,
    occasions: Collection[str],
    notifications: Notifications,
    secrets: Secrets,
    key: str,
    warn: Callable[[str], None],
) -> None:
    """By `key` the mail service knows a message that it has been sent before."""
    sends: list[Callable[[], str | None]] = []
    if (email := notifications.email) and "failure" in occasions:
        sends.append(partial(send_mail, mail, email, resolve=secrets.resolve, credential=secrets.credential, key=key))
    for place, channel in enumerate(notifications.channels):
        if wanted := [occasion for occasion in _GRAVEST_FIRST if occasion in occasions and occasion in channel.on]:
            name = f"notifications.channels[{place}]"
            sends.append(partial(send_to_channel, mail, wanted[0], channel, name, secrets.resolve))
    with ThreadPoolExecutor(max(len(sends), 1)) as pool:
        for trouble in filter(None, pool.map(lambda send: send(), sends)):
            warn(secrets.redact(trouble))
