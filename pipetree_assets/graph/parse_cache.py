"""Keeps a large project's compiled templates and scanned SQL from one command to the next.

An entry is found by a hash of all that it was computed from, our own code included, so it can't be stale. Templates are
rendered each time, which is why variables, macros and the environment are no part of that hash.
"""

import hashlib
import marshal
import os
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, TypeVar

_Value = TypeVar("_Value")
# Fewer tables load in a moment anyway.
_FEWEST_TABLES = 50
# Any of these means that the command goes without the cache. RuntimeError is for a user without a home folder.
_UNUSABLE = (OSError, RuntimeError, PackageNotFoundError, zlib.error, EOFError, ValueError)


class ParseCache:
    def __init__(self, pipeline_file: Path, tables: int) -> None:
        self._file: Path | None = None
        self._stored: dict[bytes, bytes] = {}
        self._used: dict[bytes, bytes] = {}
        if tables >= _FEWEST_TABLES:
            with suppress(*_UNUSABLE):
                self._code = _code_version()
                self._file = _folder() / hashlib.sha256(os.fsencode(pipeline_file.absolute())).hexdigest()[:32]
                self._stored = _read(self._file)

    def get(self, inputs: tuple[str, ...], compute: Callable[[], _Value]) -> _Value:
        """The result of `compute`, which must depend on `inputs` alone and be of types that `marshal` takes."""
        if self._file is None:
            return compute()
        key = hashlib.sha256(self._code + ascii(inputs).encode()).digest()
        self._used[key] = self._stored.get(key) or marshal.dumps(compute())  # type: ignore[arg-type]
        return marshal.loads(self._used[key])

    def save(self) -> None:
        """Entries that were not asked for are dropped, so the file is never larger than the project needs."""
        if self._file and self._used.keys() - self._stored.keys():
            with suppress(OSError):
                self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=self._file.parent) as folder:
                    draft = Path(folder, "draft")
                    draft.touch(mode=0o600)
                    # The checksum of zlib tells a damaged file.
                    draft.write_bytes(zlib.compress(marshal.dumps(self._used), level=1))
                    draft.replace(self._file)
        self._file, self._stored, self._used = None, {}, {}


def _folder() -> Path:
    """Outside the project: compiled templates are Python, which must not arrive with a checkout."""
    if chosen := os.environ.get("PIPETREE_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pipetree-assets"


def _read(file: Path) -> Any:
    with file.open("rb") as stream:
        is_ours = os.fstat(stream.fileno()).st_uid == os.getuid()
        return marshal.loads(zlib.decompress(stream.read())) if is_ours else {}


@cache
def _code_version() -> bytes:
    """Hashes our sources, as the version number stays the same between releases."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256(ascii([sys.version, version("jinja2"), version("sqlglot")]).encode())
    for file in sorted(package.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.digest()
