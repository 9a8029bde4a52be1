"""Signs in, sends a query and streams the reply's frames.

The SDK's client is not used for this: it ignores a reply's last frame, which may say that the result is incomplete.
"""

import json
import uuid
from collections.abc import Generator, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from pipetree_assets.config.server_options import AppSecret, KustoOptions
from pipetree_assets.errors import PipetreeError, SourceError, TransientError, missing_extra
from pipetree_assets.redaction import MASK
from pipetree_assets.sources.base import ReadRequest
from pipetree_assets.sources.secrets import azure_token

try:
    import ijson
    import msal
    import requests
    import urllib3
    from azure.kusto.data.client import HTTPAdapterWithSocketOptions, KustoClient
    from azure.kusto.data.exceptions import KustoClientInvalidConnectionStringException
    from azure.kusto.data.kusto_trusted_endpoints import well_known_kusto_endpoints
except ImportError:
    raise missing_extra("kusto", "Reading Kusto") from None

_CONNECT_SECONDS = 30
_LOGINS = (
    "https://login.microsoftonline.com",
    "https://login.microsoftonline.us",
    "https://login.partner.microsoftonline.cn",
)


def frames(request: ReadRequest, query: str) -> Generator[dict[str, Any], None, None]:
    """Yields the frames of the reply, one in memory at a time. Fractions are `Decimal`s."""
    settings = request.options(KustoOptions)
    cluster, login = _trusted_cluster(settings.cluster)
    options = {
        "notruncation": True,
        "results_v2_fragment_primary_tables": True,
        "results_v2_newlines_between_frames": True,
        "request_readonly": True,
        "servertimeout": str(timedelta(seconds=settings.timeout)).zfill(8),
    }
    try:
        if isinstance(settings.auth, AppSecret):
            token = _application_token(settings.auth, login, cluster)
        else:
            token = azure_token(request, settings.auth.resource or cluster)
        with (
            _session() as session,
            session.post(
                f"{cluster}/v2/rest/query",
                json={"db": settings.database, "csl": query, "properties": json.dumps({"Options": options})},
                headers={
                    "Authorization": f"Bearer {token}",
                    "Accept": "application/json",
                    "Accept-Encoding": "gzip",
                    "x-ms-app": "pipetree-assets",
                    "x-ms-client-request-id": f"pipetree;{uuid.uuid4()}",
                },
                timeout=(_CONNECT_SECONDS, settings.timeout + _CONNECT_SECONDS),
                stream=True,
                allow_redirects=False,
            ) as response,
        ):
            if response.status_code != 200:
                raise _refusal(response.status_code, response.text.replace(token, MASK))
            response.raw.decode_content = True
            yield from ijson.items(response.raw, "item")
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        kind = SourceError if "CERTIFICATE_VERIFY_FAILED" in str(error) else TransientError
        raise kind(f"The link to Kusto `{request.system.name}` failed: {error}") from None
    except ijson.JSONError:
        raise TransientError(f"The reply of Kusto `{request.system.name}` was cut off, or is not JSON.") from None


def _session() -> requests.Session:
    """Uses the SDK's TCP keep-alive, as Azure's load balancer drops a link that is silent for four minutes."""
    options = [*urllib3.connection.HTTPConnection.default_socket_options, *KustoClient.compose_socket_options()]
    session = requests.Session()
    for scheme in ("https://", "http://"):
        session.mount(scheme, HTTPAdapterWithSocketOptions(socket_options=options))
    return session


def describe(error: Mapping[str, Any]) -> str:
    """Returns the text of the service's error object."""
    detail = error.get("error", error)
    return f"{detail.get('code')}: {detail.get('@message') or detail.get('message')}"


def _refusal(status: int, body: str) -> PipetreeError:
    text, permanent = body, False
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        error = json.loads(body)
        text, permanent = describe(error), error["error"].get("@permanent")
    message = f"Kusto refused the query with HTTP {status}. {text}".strip()
    if status in (401, 403):
        message += "\nCheck the system's `auth`, and that its identity is a viewer of the database."
    passing = status in (408, 429) or (status >= 500 and not permanent)
    return TransientError(message) if passing else SourceError(message)


def _trusted_cluster(written: str) -> tuple[str, str]:
    """Returns the cluster's URL and its cloud's sign-in address. A mistyped host must not be sent a token."""
    cluster = written.strip().rstrip("/")
    cluster = cluster if "://" in cluster else f"https://{cluster}"
    with suppress(ValueError):
        url = urlsplit(cluster)
        if url.scheme == "https" or url.hostname in ("127.0.0.1", "localhost"):
            for login in _LOGINS:
                with suppress(KustoClientInvalidConnectionStringException):
                    well_known_kusto_endpoints.validate_trusted_endpoint(cluster, login)
                    return cluster, login
    raise SourceError(
        f"`cluster` is `{written}`, which is not a Kusto address that Microsoft's SDK trusts. "
        "It looks like https://NAME.REGION.kusto.windows.net."
    )


def _application_token(auth: AppSecret, login: str, cluster: str) -> str:
    authority = auth.authority if "://" in auth.authority else f"{login}/{auth.authority}"
    try:
        application = msal.ConfidentialClientApplication(
            auth.app_id, auth.app_secret, authority=authority, instance_discovery=False, timeout=_CONNECT_SECONDS
        )
        reply = application.acquire_token_for_client([f"{cluster}/.default"])
    except (RuntimeError, msal.exceptions.MsalServiceError) as error:
        raise TransientError(f"Microsoft Entra ID is not answering: {error}") from None
    except ValueError as error:
        raise SourceError(f"Signing in failed. Check `auth.authority`. {error}") from None
    if "access_token" in reply:
        return reply["access_token"]
    kind = TransientError if reply.get("error") in ("temporarily_unavailable", "server_error") else SourceError
    raise kind(f"Signing in failed: {reply.get('error_description')}\nCheck `auth.appId` and `auth.appSecret`.")
