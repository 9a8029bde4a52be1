"""Asks whether `capture: log` would work, by the same tests that a run makes. It creates nothing on the server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from pipetree_assets.commands.discovering.proposal import WhyNoLog
from pipetree_assets.errors import SourceError
from pipetree_assets.sources.databases.database import Database
from pipetree_assets.sources.databases.log.catalog import look_up
from pipetree_assets.sources.databases.log.server import LogServer
from pipetree_assets.sources.databases.postgres import Postgres

_MAY_PUBLISH = """
    SELECT has_database_privilege(current_database(), 'CREATE') AND pg_has_role(relowner, 'USAGE')
    FROM pg_class WHERE oid = %s
"""
_NO_RIGHT = (
    "This user may not publish it. For every version, put `capture: log` under `source` and take out `merge`; "
    "a run then prints the SQL for an administrator."
)


@contextmanager
def log_access(database: Database, remark: Callable[[str], None]) -> Iterator[WhyNoLog]:
    """`remark` takes what holds for all tables."""
    if not isinstance(database, Postgres):
        yield _never
        return
    server = LogServer(database, slot="")

    def why_no_log(written: str, key: list[str]) -> str | None:
        request = database.request
        table = request.table.model_copy(update={"business_key": key})
        source = request.source.model_copy(update={"object": written})
        try:
            found = look_up(server, replace(request, table=table, source=source))
        except SourceError as error:
            return f"It is not read from the log. {error}"
        return None if server.ask(_MAY_PUBLISH, found.oid)[0][0] else _NO_RIGHT

    with server.connected():
        try:
            server.require_log()
        except SourceError as error:
            remark(f"Each run reads the tables whole, and misses the versions in between. {error}")
            is_logging = False
        else:
            is_logging = True
        yield why_no_log if is_logging else _never


def _never(written: str, key: list[str]) -> str:
    return ""
