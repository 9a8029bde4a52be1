"""Asks whether `capture: log` would work, by the same tests that a run makes. It creates nothing on the server."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from pipetree_assets.commands.discovering.proposal import JudgeLog, LogVerdict
from pipetree_assets.errors import SourceError
from pipetree_assets.sources.databases.database import Database
from pipetree_assets.sources.databases.log.catalog import SourceTable, look_up
from pipetree_assets.sources.databases.log.publication import Publication
from pipetree_assets.sources.databases.log.server import LogServer
from pipetree_assets.sources.databases.postgres import Postgres

# The server may store a value of these types apart from its row.
_UNBOUNDED = re.compile(r"text|citext|character varying|jsonb?|bytea|xml|.*\[\]")
_NO_RIGHT = (
    "This user may not publish it. For every version, put `capture: log` under `source` and take out `merge`; "
    "a run then prints the SQL for an administrator."
)


@contextmanager
def log_access(database: Database, remark: Callable[[str], None]) -> Iterator[JudgeLog]:
    """`remark` takes what holds for all tables."""
    if not isinstance(database, Postgres):
        yield _never
        return
    server = LogServer(database, slot="")

    def judge(written: str, key: list[str]) -> LogVerdict:
        request = database.request
        table = request.table.model_copy(update={"business_key": key})
        source = request.source.model_copy(update={"object": written})
        try:
            found = look_up(server, replace(request, table=table, source=source))
        except SourceError as error:
            return LogVerdict(f"It is not read from the log. {error}")
        return LogVerdict(_NO_RIGHT) if Publication(server).why_not_add(found) else LogVerdict(None, _fragile(found))

    with server.connected():
        try:
            server.require_log()
        except SourceError as error:
            remark(f"Each run reads the tables whole, and misses the versions in between. {error}")
            is_logging = False
        else:
            is_logging = True
        yield judge if is_logging else _never


def _fragile(table: SourceTable) -> list[str]:
    """Gives the generated columns that can't be computed if an update changes one input and omits a long one."""
    return [
        name
        for name, how in table.generated.items()
        if len(how.inputs) > 1 and any(_UNBOUNDED.fullmatch(table.columns[each]) for each in how.inputs)
    ]


def _never(written: str, key: list[str]) -> LogVerdict:
    return LogVerdict("")
