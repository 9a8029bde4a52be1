"""Files and folders, on a disk or in an object store, behind one small interface."""

from collections.abc import Mapping
from pathlib import Path

from pipetree_assets.storage.azure_tokens import Tokens
from pipetree_assets.storage.base import FileInfo, Location
from pipetree_assets.storage.local import LocalLocation

__all__ = ["FileInfo", "LocalLocation", "Location", "Tokens", "locate"]


def locate(
    where: str, base_dir: Path | None = None, options: Mapping[str, str] | None = None, tokens: Tokens | None = None
) -> Location:
    """Turns a path or URL into a location, and touches no storage. A relative path starts at `base_dir`.

    `tokens` sign in to Azure where the options and the environment don't.
    """
    if "://" not in where:
        return LocalLocation(((base_dir or Path()) / Path(where).expanduser()).absolute())
    from pipetree_assets.storage.remote import RemoteLocation

    return RemoteLocation.from_url(where, options or {}, tokens)
