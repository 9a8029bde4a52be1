"""Reads all pages of one path, or fails."""

import os
import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import Any
from urllib.parse import parse_qs

from pipetree_assets.config.server_options import RestOptions
from pipetree_assets.errors import PipetreeError, SourceError, missing_extra
from pipetree_assets.redaction import Redactor
from pipetree_assets.sources.base import Extract, Reader
from pipetree_assets.sources.files.json.records import read_records
from pipetree_assets.sources.incremental import Value, read_since

_SINCE = "{since}"
# As in `status eq 'open' and changed gt {since}`, `active=true^changed>{since}` or `is:open updated:>{since}`.
_SEVERAL_CONDITIONS = re.compile(r"(?i)\b(and|where)\b|&&|[;^]|\w:\S+ +\S+:")
_EXCERPT = 200
_CREDENTIALS = ("token", "api_key", "password", "client_secret")


class RestReader(Reader):
    def read(self, days: Sequence[date] | None = None) -> Extract:
        request = self.request
        self._origin = f"`{request.source.object}` of system `{request.system.name}`"
        return read_since(request, self._read)

    def _read(self, since: Value | None) -> Extract:
        request = self.request
        return read_records(request, self._rows(since), self._origin, request.system.options, is_whole=since is None)

    def _rows(self, since: Value | None) -> Iterator[dict[str, Any]]:
        os.environ.setdefault("RUNTIME__DLTHUB_TELEMETRY", "false")
        try:
            from pipetree_assets.sources.http.rest.client import paginator_of, signed_session
            from pipetree_assets.sources.http.rest.paginators import Ask
            from pipetree_assets.sources.http.rest.paging import Walk
        except ImportError:
            raise missing_extra("rest", "Reading a web API") from None
        settings = self.request.options(RestOptions)
        path, _, query = self.request.source.object.partition("?")
        below = f"{settings.base_url.rstrip('/')}/{path.lstrip('/')}" if path else settings.base_url
        params = self._with_since(settings.params | parse_qs(query, keep_blank_values=True), since, settings)
        session, requests = signed_session(settings), 0

        def send(ask: Ask) -> Any:
            nonlocal requests
            requests += 1
            self.request.pause(0)
            return session.request(settings.method, ask.url, params=ask.params, json=ask.body)

        walk = Walk(send, paginator_of(settings), settings.data_selector)
        try:
            with session:
                yield from walk.rows(Ask(path if "://" in path else below, params, settings.body))
        except Exception as error:
            if isinstance(error, PipetreeError) and not isinstance(error, SourceError):
                raise
            # A server may repeat a credential, and only one that is a `{secret: ...}` is hidden later.
            redact = Redactor()
            redact.remember(*(str(value) for key, value in (settings.auth or {}).items() if key in _CREDENTIALS))
            raise SourceError(f"Page {requests} of {self._origin} failed: {redact(self._cause(error))}.") from None

    def _with_since(self, params: dict[str, Any], since: Value | None, settings: RestOptions) -> dict[str, Any]:
        """When all rows are wanted, a parameter that holds `{since}` is left out, unless it says more than that."""
        params = {name: _as_text(value) for name, value in params.items()}
        bounded = {name: value for name, value in params.items() if isinstance(value, str) and _SINCE in value}
        if self.request.source.incremental and not bounded:
            raise SourceError(f"Say how the API takes the watermark, as in `object: orders?changed_after={_SINCE}`.")
        start = settings.earliest if since is None else since
        text = start.isoformat().replace("+00:00", "Z") if isinstance(start, datetime) else str(start)
        for name, value in bounded.items():
            if since is not None or "earliest" in settings.model_fields_set or _SEVERAL_CONDITIONS.search(value):
                params[name] = value.replace(_SINCE, text)
            else:
                del params[name]
        return params

    def _cause(self, error: Exception) -> str:
        if (response := getattr(error, "response", None)) is not None:
            # It is cut between words, since half a secret would not be recognised and hidden.
            said = response.text
            said = said if len(said) <= _EXCERPT else re.sub(r"[^\s\"']*\Z", "", said[:_EXCERPT])
            said = "" if self.request.hides(None) else " ".join(said.split())
            hint = ". Check the system's `auth`" * (response.status_code in (401, 403))
            return f"HTTP {response.status_code} {response.reason} {said}".strip() + hint
        text = str(error) if isinstance(error, SourceError) else f"{type(error).__name__}: {error}"
        # A query string may hold a key.
        return re.sub(r"\?[^\s'\"]+", "", text).rstrip(".")


def _as_text(value: Any) -> Any:
    """`requests` would write Python's `True`."""
    if isinstance(value, list):
        return _as_text(value[0]) if len(value) == 1 else list(map(_as_text, value))
    return str(value).lower() if isinstance(value, bool) else value
