"""The options of the systems that ask a server, or a class of the user's."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from pipetree_assets.config.file_options import TypingOptions
from pipetree_assets.config.options import Options
from pipetree_assets.config.values import Text

# As the Azure portal and Management Studio write a server: tcp:name\instance,port.
_SERVER = re.compile(r"(?:tcp:)?(?P<name>[\w.-]+)(?:\\(?P<instance>[\w$#-]+))?(?:[,:] ?(?P<port>\d{1,5}))?", re.I)


class SqlOptions(Options):
    url: Text = Field(description="A SQLAlchemy URL, such as `postgresql://USER:PASSWORD@HOST/DATABASE`", repr=False)


class RestOptions(TypingOptions):
    base_url: Text = Field(description="The API's root. No request goes to another host")
    auth: dict[str, Any] | None = Field(default=None, description="A `type` such as `bearer`, and its settings")
    paginator: Any = Field(default=None, description="A `type` such as `json_link`, alone or with its settings")
    data_selector: Text | None = Field(default=None, description="A JSONPath to the rows in each page")
    method: Literal["GET", "POST"] = Field(default="GET", description="That of each request")
    headers: dict[str, str] = Field(default={}, description="Sent with each request")
    params: dict[str, Any] = Field(default={}, description="The query's parameters, beside those in `object`")
    body: Any = Field(default=None, alias="json", description="The body of a POST")
    earliest: Any = Field(default="1970-01-01T00:00:00Z", description="What `{since}` is when all rows are wanted")
    timeout: int = Field(default=60, ge=1, description="The seconds to wait for an answer")
    max_attempts: int = Field(default=5, ge=1, description="How often a page is tried")

    @field_validator("base_url")
    @classmethod
    def _is_web_address(cls, url: str) -> str:
        if not re.match(r"https?://[^/]", url):
            raise ValueError("must start with https:// or http://")
        return url


class Password(Options):
    mode: Literal["password"]
    user: Text = Field(description="The login")
    password: str = Field(description="Its password", repr=False)


class AadToken(Options):
    mode: Literal["aad_token"]
    resource: Text | None = Field(default=None, description="What to ask a token for")


class AppSecret(Options):
    mode: Literal["app_secret"]
    app_id: Text = Field(alias="appId", description="The application's id")
    app_secret: Text = Field(alias="appSecret", description="Its secret", repr=False)
    authority: Text = Field(description="Its tenant's id or domain, or the tenant's whole sign-in URL")


class SqlServerOptions(Options):
    host: Text = Field(description="A name or IPv4 address. `tcp:name,1433` and `name\\instance` work too")
    port: int | None = Field(default=None, ge=1, le=65535, description="1433 if left out")
    database: Text = Field(description="The database")
    auth: Password | AadToken = Field(discriminator="mode", description="How to sign in")
    encrypt: bool = Field(default=True, description="`false` sends the rows unencrypted, unless the server insists")
    trust_server_certificate: bool = Field(default=False, description="`true` accepts any certificate")
    timeout: int = Field(default=0, ge=0, description="The seconds that a query may take; 0 is no limit")
    partition_column: Text | None = Field(
        default=None, alias="partitionColumn", description="The column by which the read is split"
    )
    lower_bound: Any = Field(default=None, alias="lowerBound", description="The low end of that column's range")
    upper_bound: Any = Field(default=None, alias="upperBound", description="The high end of that column's range")
    partitions: int | None = Field(
        default=None, alias="numPartitions", ge=1, le=1000, description="How many parts to read, up to 1000"
    )

    @field_validator("host")
    @classmethod
    def _is_server(cls, host: str) -> str:
        if not _SERVER.fullmatch(host.strip()):
            raise ValueError("must be a server's name, such as hr.database.windows.net")
        return host.strip()

    @field_validator("lower_bound", "upper_bound")
    @classmethod
    def _number_or_time(cls, value: Any) -> int | datetime:
        if isinstance(value, str):
            with suppress(ValueError):
                value = int(value) if re.fullmatch(r"\s*-?\d+\s*", value) else datetime.fromisoformat(value.strip())
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        if isinstance(value, date):
            return datetime.combine(value, time(), UTC)
        if type(value) is not int:
            raise ValueError("must be a whole number, or a date or time such as 2026-01-31")
        return value

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        port = self._server()["port"]
        if port and self.port and int(port) != self.port:
            raise ValueError("`host` names another port than `port` does. Keep one")
        bounds = [self.lower_bound, self.upper_bound]
        given = [value is not None for value in (self.partition_column, *bounds, self.partitions)]
        if any(given) and not all(given):
            raise ValueError("A split read needs all of `partitionColumn`, `lowerBound`, `upperBound`, `numPartitions`")
        if all(given) and (type(bounds[0]) is not type(bounds[1]) or bounds[0] > bounds[1]):
            raise ValueError("`lowerBound` must be of the same kind as `upperBound`, and not above it")
        return self

    def address(self, before_port: str) -> str:
        """Returns the server, with its port unless a named instance is to be asked for that."""
        server = self._server()
        port = self.port or server["port"]
        if server["instance"] and not port:
            return f"{server['name']}\\{server['instance']}"
        return f"{server['name']}{before_port}{port or 1433}"

    def _server(self) -> dict[str, str]:
        return next(_SERVER.finditer(self.host)).groupdict()


class KustoOptions(Options):
    cluster: Text = Field(description="The cluster's URL. Its host must be one that Microsoft's SDK trusts")
    database: Text = Field(description="The database")
    auth: AppSecret | AadToken = Field(discriminator="mode", description="How to sign in")
    timeout: int = Field(default=3600, ge=1, le=3600, description="The seconds that a query may take, up to 3600")


class CustomOptions(Options):
    model_config = ConfigDict(extra="allow")

    reader: Text = Field(alias="class", description="The reader's dotted path, from the pipeline file's folder")
