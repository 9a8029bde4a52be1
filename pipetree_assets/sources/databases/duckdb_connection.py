"""Opens a DuckDB file, for a source or a target."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pipetree_assets.errors import TransientError, missing_extra

_IS_HELD = ("Could not set lock", "different configuration", "being used by another process")


def connect(path: str, *, read_only: bool) -> Any:
    """Call it within `duckdb_errors`."""
    import duckdb

    try:
        return duckdb.connect(path, read_only, {"autoinstall_known_extensions": False})
    except duckdb.Error as error:
        if not any(sign in str(error) for sign in _IS_HELD):
            raise
    how = " for writing" if read_only else ", and DuckDB lets no one write a file that is being read"
    raise TransientError(f"Another program has {path} open{how}. Close it there.")


@contextmanager
def duckdb_errors(failure: Callable[[str], Exception]) -> Iterator[None]:
    """Raises what `failure` makes of DuckDB's message."""
    try:
        import duckdb
    except ImportError:
        raise missing_extra("duckdb", "Opening a DuckDB file") from None
    try:
        yield
    except duckdb.Error as error:
        raise failure(str(error).partition("\n\nLINE ")[0]) from None
