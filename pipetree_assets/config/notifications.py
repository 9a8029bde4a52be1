"""The `notifications` section of the pipeline file."""

from pydantic import Field

from pipetree_assets.config import values
from pipetree_assets.config.options import Section


class Email(Section):
    """`{secret: ...}` and `{env: ...}` are still dictionaries."""

    endpoint: values.Endpoint = Field(description="The address of the Azure Communication Services resource")
    sender: values.Address = Field(description="An address of a domain that is connected to that resource")
    to: values.Addresses = Field(description="At least one address. A variable may hold several, with commas")
    on: values.Failures = Field(default=["failure"], description="When to send")


class Channel(Section):
    url: values.Endpoint = Field(description="An Apprise URL, or a webhook's own. Usually a secret")
    on: values.Occasions = Field(default=["failure"], description="When to send: `failure`, `warning`, `recovery`")


class Notifications(Section):
    email: Email | None = Field(default=None, description="One mail for each run in which a table failed")
    channels: list[Channel] = Field(default=[], description="Chats, mail servers and webhooks, through Apprise")

    @property
    def occasions(self) -> set[str]:
        """Returns the occasions that anyone is to be told of."""
        listeners: list[Email | Channel | None] = [self.email, *self.channels]
        return {occasion for listener in listeners if listener for occasion in listener.on}
