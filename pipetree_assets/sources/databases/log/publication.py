"""The publication, which says whose changes the slot delivers. It has the slot's name."""

from collections.abc import Collection
from contextlib import suppress

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.databases.log.catalog import SourceTable
from pipetree_assets.sources.databases.log.server import LogServer, NoRight, for_administrator

_OPTIONS = "publish = 'insert, update, delete, truncate', publish_via_partition_root = true"
_PUBLICATION = """
    SELECT oid, xmin::text, pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot
    FROM pg_publication WHERE pubname = %s
"""
# Row filters and column lists came with PostgreSQL 15, and JSON lets earlier servers lack them.
_MEMBERS = """
    SELECT prrelid, oid, prrelid::regclass::text, coalesce(to_json(r) ->> 'prqual', to_json(r) ->> 'prattrs') IS NULL
    FROM pg_publication_rel r WHERE prpubid = %s
"""
_KEYLESS = """
    SELECT prrelid::regclass::text FROM pg_publication_rel WHERE prpubid = %s AND EXISTS (
        SELECT FROM pg_class c
        WHERE c.oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(prrelid)) || prrelid) AND relkind = 'r'
            AND relreplident <> 'f' AND NOT EXISTS (
                SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND indisvalid
                    AND (relreplident = 'd' AND indisprimary OR relreplident = 'i' AND indisreplident)))
"""
_MAY_ADD = """
    SELECT pg_has_role(relowner, 'USAGE') AND coalesce(
        (SELECT pg_has_role(pubowner, 'USAGE') FROM pg_publication WHERE oid = %s),
        has_database_privilege(current_database(), 'CREATE'))
    FROM pg_class WHERE oid = %s
"""


class Publication:
    def __init__(self, server: LogServer) -> None:
        self._server, self._name = server, server.slot_name
        self._read()

    def _read(self) -> None:
        found = self._server.ask(_PUBLICATION, self._name) or [(0, "", True)]
        self._oid, self._revision, self._has_all_changes = found[0]
        self._members = {row[0]: row[1:] for row in self._server.ask(_MEMBERS, self._oid)}

    def entry(self, table: SourceTable) -> str:
        """This differs if the table's changes may have gone unpublished for a while."""
        return f"{self._revision}:{self._members[table.oid][0]}" if table.oid in self._members else ""

    def why_not_add(self, table: SourceTable) -> str | None:
        """Changes nothing. With None the table is published, or this user may publish it."""
        if table.oid in self._members or self._server.ask(_MAY_ADD, self._oid, table.oid)[0][0]:
            return None
        return f"This user can't change the publication. {for_administrator(self._adding([table.name]))}"

    def add(self, table: SourceTable, others: Collection[SourceTable]) -> None:
        """An administrator gets one statement for this table and the `others`."""
        if not self._has_all_changes:
            self._run(f"ALTER PUBLICATION {self._name} SET ({_OPTIONS});")
        if table.oid not in self._members:
            missing = sorted({other.name for other in others if other.oid not in self._members})
            self._run(self._adding([table.name]), self._adding(missing))
        if not self._members[table.oid][2]:
            raise SourceError(
                f"The publication has only some rows or columns of {table.name}. "
                + for_administrator(
                    f"ALTER PUBLICATION {self._name} DROP TABLE {table.name}; {self._adding([table.name])}"
                )
            )

    def remove_keyless(self) -> None:
        """The server refuses the application's updates of a published table that has lost its key."""
        for (name,) in self._server.ask(_KEYLESS, self._oid):
            # The table's own run says what it lacks.
            with suppress(SourceError):
                self._run(f"ALTER PUBLICATION {self._name} DROP TABLE {name};")

    def keep_only(self, relations: Collection[int]) -> None:
        """Raises `SourceError` with the statement, if this user may not run it."""
        if self._oid and not relations:
            self._run(f"DROP PUBLICATION {self._name};")
        elif unused := [name for oid, (_, name, _) in self._members.items() if oid not in relations]:
            self._run(f"ALTER PUBLICATION {self._name} DROP TABLE {', '.join(unused)};")

    def _adding(self, tables: list[str]) -> str:
        if self._oid:
            return f"ALTER PUBLICATION {self._name} ADD TABLE {', '.join(tables)};"
        return f"CREATE PUBLICATION {self._name} FOR TABLE {', '.join(tables)} WITH ({_OPTIONS});"

    def _run(self, sql: str, for_all: str | None = None) -> None:
        try:
            self._server.ask(sql)
        except NoRight as error:
            advice = for_administrator(for_all or sql)
            raise SourceError(f"This user can't change the publication: {error}. {advice}") from None
        self._read()
