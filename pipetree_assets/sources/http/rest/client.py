"""A session of dlt's that signs in and tries again, set up from a system's keys. Importing this module imports dlt."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any
from urllib.parse import urlsplit

import requests
from dlt.sources.helpers.requests import Client
from dlt.sources.helpers.rest_client import auth
from pydantic import ValidationError
from requests.adapters import HTTPAdapter

from pipetree_assets.config.server_options import RestOptions
from pipetree_assets.errors import SourceError, did_you_mean
from pipetree_assets.sources.http.rest.paginators import PAGINATORS, Paginator

# Under the names of dlt's own REST source.
_SIGN_INS = {
    "bearer": auth.BearerTokenAuth,
    "api_key": auth.APIKeyAuth,
    "http_basic": auth.HttpBasicAuth,
    "oauth2_client_credentials": auth.OAuth2ClientCredentials,
}
# Without these, dlt would send the word None.
_NEEDED = {"token", "api_key", "username", "password", "access_token_url", "client_id", "client_secret"}


def signed_session(options: RestOptions) -> requests.Session:
    session = _session(options, options.base_url)
    session.headers.update(options.headers)
    if options.auth:
        sign_in = {key: str(value) if key in _NEEDED else value for key, value in options.auth.items()}
        if "access_token_url" in sign_in:
            sign_in["session"] = _session(options, sign_in["access_token_url"])
        session.auth = _built("auth", _SIGN_INS, sign_in)
    return session


def paginator_of(options: RestOptions) -> Paginator | None:
    written = options.paginator if isinstance(options.paginator, dict) else {"type": options.paginator or "auto"}
    return None if written == {"type": "auto"} else _built("paginator", PAGINATORS, written)


class _OneOrigin(HTTPAdapter):
    """Any header, parameter or body may hold a credential, so no request goes anywhere else."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._origin = _origin(url)

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        if (wanted := _origin(request.url or "")) != self._origin:
            raise SourceError(
                f"it leads to {wanted}, and credentials go only to {self._origin}. "
                "If the API has moved there, change `base_url`"
            )
        return super().send(request, *args, **kwargs)


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def _session(options: RestOptions, url: str) -> requests.Session:
    session = Client(options.timeout, raise_for_status=False, request_max_attempts=options.max_attempts).session
    for scheme in ("http://", "https://"):
        session.mount(scheme, _OneOrigin(url))
    return session


def _built(key: str, kinds: Mapping[str, Callable[..., Any]], written: Mapping[str, Any]) -> Any:
    given = dict(written)
    if (kind := kinds.get(name := str(given.pop("type", "")))) is None:
        raise SourceError(f"`{key}.type` must be one of {', '.join(kinds)}.{did_you_mean(name, kinds)}")
    known = signature(kind).parameters
    if unknown := min(given.keys() - known.keys(), default=None):
        hint = did_you_mean(unknown, known) or f" It has: {', '.join(known)}."
        raise SourceError(f"`{key}` of type {name} has no setting `{unknown}`.{hint}")
    for setting, parameter in known.items():
        if setting not in given and (setting in _NEEDED or parameter.default is parameter.empty):
            raise SourceError(f"`{key}` of type {name} needs `{setting}`.")
    try:
        return kind(**given)
    except ValidationError as error:
        raise SourceError(f"`{key}.{error.errors()[0]['loc'][0]}`: {error.errors()[0]['msg']}.") from None
