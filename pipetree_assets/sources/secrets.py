"""Resolves `{secret: ...}` and `{env: ...}`, and keeps the secrets that it handed out from being shown."""

import os
import re
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from pipetree_assets.errors import PipetreeError, SourceError, TransientError, missing_extra
from pipetree_assets.redaction import Redactor

if TYPE_CHECKING:
    from pipetree_assets.sources.base import ReadRequest

VAULT_VARIABLE = "PIPETREE_KEY_VAULT_URL"


class Secrets:
    """Holds one run's secrets and Azure credential. Threads may share it."""

    def __init__(
        self,
        resolver: Callable[[str], str] | None = None,
        credential: Any | None = None,
        redactor: Redactor | None = None,
    ) -> None:
        self._resolver = resolver
        self._credential = credential
        self._vault: Any = None
        self._values: dict[str, str] = {}
        self.redact = redactor or Redactor()
        self._fetching = threading.RLock()
        self._lock = threading.Lock()

    def resolve(self, value: Any) -> Any:
        """Returns a copy of `value` with every `{secret: ...}` and `{env: ...}` replaced, at any depth."""
        if isinstance(value, list):
            return [self.resolve(item) for item in value]
        if not isinstance(value, Mapping):
            return value
        if value.keys() == {"secret"}:
            return self._secret(str(value["secret"]))
        if value.keys() - {"default"} == {"env"}:
            name = str(value["env"])
            if name in os.environ:
                return os.environ[name]
            if "default" in value:
                return self.resolve(value["default"])
            raise SourceError(f"The environment variable {name} is not set. Set it, or add a `default` beside `env`.")
        return {key: self.resolve(item) for key, item in value.items()}

    def credential(self) -> Any:
        """Returns the user's token credential, or else Azure's default."""
        with self._lock:
            if self._credential is None:
                try:
                    from azure.identity import DefaultAzureCredential
                except ImportError:
                    raise missing_extra("azure", "Signing in to Azure") from None
                self._credential = DefaultAzureCredential()
            return _LentCredential(self._credential, self.redact.remember)

    def _secret(self, name: str) -> str:
        with self._fetching:
            if name not in self._values:
                if self._resolver is not None:
                    value = _from_resolver(self._resolver, name)
                elif url := os.environ.get(VAULT_VARIABLE, "").strip():
                    value = self._from_vault(url, name)
                else:
                    value = _from_environment(name)
                self.redact.remember(value)
                self._values[name] = value
            return self._values[name]

    def _from_vault(self, url: str, name: str) -> str:
        try:
            from azure.core import exceptions as azure
            from azure.keyvault.secrets import SecretClient
        except ImportError:
            raise missing_extra("azure", f"Reading secrets from Key Vault ({VAULT_VARIABLE} is set)") from None
        if not url.lower().startswith("https://"):
            raise SourceError(f"{VAULT_VARIABLE} is `{url}`. It must look like https://NAME.vault.azure.net.")
        if not re.fullmatch(r"[0-9A-Za-z-]{1,127}", name):
            raise SourceError(f"Secret `{name}` can't be in Key Vault, whose names have only letters, digits and `-`.")
        self._vault = self._vault or SecretClient(url, self.credential(), retry_total=2)
        try:
            return self._vault.get_secret(name).value
        except azure.ResourceNotFoundError:
            raise SourceError(f"Secret `{name}` is not in the Key Vault {url}, which {VAULT_VARIABLE} names.") from None
        except (azure.AzureError, ValueError) as error:
            status = getattr(error, "status_code", None) or 0
            message = f"Secret `{name}` can't be read from the Key Vault {url}: {error}"
            if (
                status in (408, 429)
                or status >= 500
                or isinstance(error, azure.ServiceRequestError | azure.ServiceResponseError)
            ):
                raise TransientError(message) from None
            if status == 403:
                message += "\nThe secret must be enabled, and the caller needs the role Key Vault Secrets User."
            raise SourceError(message) from None


class _LentCredential:
    """A token credential that an SDK can't close, and whose tokens are remembered for redaction."""

    def __init__(self, credential: Any, remember: Callable[[str], None]) -> None:
        self._credential = credential
        self._remember = remember

    def get_token(self, *scopes: str, **options: Any) -> Any:
        token = self._credential.get_token(*scopes, **options)
        self._remember(token.token)
        return token

    def close(self) -> None:
        """Other tables still need the credential."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _from_resolver(resolver: Callable[[str], str], name: str) -> str:
    try:
        value: object = resolver(name)
    except KeyError:
        value = None
    except PipetreeError:
        raise
    except Exception as error:
        kind = TransientError if isinstance(error, ConnectionError | TimeoutError) else SourceError
        raise kind(f"The run's secret resolver failed on `{name}`: {type(error).__name__}: {error}") from None
    if value is None:
        raise SourceError(f"Secret `{name}` is unknown to the run's secret resolver.")
    if not isinstance(value, str):
        raise SourceError(f"The run's secret resolver gave {type(value).__name__} for `{name}`. It must return str.")
    return value


def _from_environment(name: str) -> str:
    variable = re.sub("[- ]", "_", name).upper()
    if variable not in os.environ:
        raise SourceError(
            f"Secret `{name}` was looked for in the environment variable {variable}, which is not set. "
            f"Set it, or set {VAULT_VARIABLE} to read secrets from Azure Key Vault."
        )
    return os.environ[variable]


def azure_token(request: "ReadRequest", resource: str) -> str:
    from azure.core.exceptions import ServiceRequestError, ServiceResponseError

    try:
        return request.credential().get_token(resource.removesuffix("/.default").rstrip("/") + "/.default").token
    except PipetreeError:
        raise
    except Exception as error:
        passing = isinstance(error, ConnectionError | TimeoutError | ServiceRequestError | ServiceResponseError)
        kind = TransientError if passing else SourceError
        raise kind(f"The Azure credential gave no token for system `{request.system.name}`: {error}") from None
