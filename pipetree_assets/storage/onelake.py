"""Deletes in OneLake, which answers the only kind of delete that obstore sends, a Blob Batch, with 400."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from azure.core import PipelineClient
from azure.core.exceptions import AzureError
from azure.core.pipeline.policies import RetryPolicy
from azure.core.rest import HttpRequest

from pipetree_assets.errors import TransientError
from pipetree_assets.storage.azure_tokens import Tokens, credential_of


class OneLake:
    """Deletes in one workspace. The Data Lake interface removes a folder in one request, and leaves none empty."""

    def __init__(self, root: str, options: Mapping[str, str], tokens: Tokens | None) -> None:
        workspace, _, host = root.partition("://")[2].partition("@")
        host = host.replace(".blob.", ".dfs.") or f"{options['azure_storage_account_name']}.dfs.fabric.microsoft.com"
        endpoint = options.get("azure_storage_endpoint", f"https://{host}").replace(".blob.fabric.", ".dfs.fabric.")
        self._root, self._options, self._given_tokens = root, options, tokens
        self._url = f"{endpoint.rstrip('/')}/{quote(workspace)}"
        self._client: PipelineClient[HttpRequest, Any] = PipelineClient(
            self._url, policies=[RetryPolicy(retry_total=3)]
        )

    def delete(self, key: str) -> None:
        """Removes the file or the folder, if there is one. A large folder takes several requests."""
        continuation = self._request(key, {})
        while continuation:
            continuation = self._request(key, {"continuation": continuation})

    @cached_property
    def _tokens(self) -> Tokens:
        return self._given_tokens or Tokens(credential_of(self._options))

    def _request(self, key: str, query: Mapping[str, str]) -> str | None:
        url = f"{self._url}/{quote(key)}?{urlencode({'recursive': 'true', **query})}"
        headers = {"x-ms-version": "2023-11-03"}
        if signature := self._options.get("azure_storage_sas_key"):
            url += f"&{signature.removeprefix('?')}"
        else:
            headers["Authorization"] = f"Bearer {self._tokens.current().token}"
        try:
            answer = self._client.send_request(HttpRequest("DELETE", url, headers=headers))
        except AzureError as error:
            # The error's own text may quote the signature.
            raise TransientError(f"{self._root}/{key}: no answer from OneLake ({type(error).__name__}).") from None
        if answer.status_code >= 300 and answer.status_code != 404:
            kind = TransientError if answer.status_code in (408, 429) or answer.status_code >= 500 else OSError
            raise kind(f"{self._root}/{key}: OneLake did not delete it: {answer.status_code} {answer.reason}.")
        return answer.headers.get("x-ms-continuation")
