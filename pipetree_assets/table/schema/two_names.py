"""Reads a column that runs have stored under both its names, before its rename was declared.

The run that added `town` filled it into the current version and opened none, as for any new column. Once `city` and
`town` are one column, that version has two values. It is cut in two at the time of that run:

    stored                             wanted
    city Rome, town Graz  [1, open)    town Rome  [1, 5)
                                       town Graz  [5, open)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.caching import cached_property
from pipetree_assets.config.column_names import own_column
from pipetree_assets.engine.sql_text import any_of, null, quote
from pipetree_assets.errors import SchemaError
from pipetree_assets.table.files.projection import Projection
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.log.our_keys import EXECUTION_ID
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.schema.columns import TableColumn
from pipetree_assets.table.schema.conversion import convert
from pipetree_assets.table.schema.row_hash import row_hash
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.workspace import Workspace

# These columns of `cut_versions` say that a row was cut, and that it is not the first part.
IS_CUT, IS_NEW = own_column("is_cut"), own_column("is_new")


@dataclass(frozen=True)
class TwoNames:
    work: Workspace
    table: Snapshot
    # The table's columns under today's names, in types that hold the values of both.
    schema: T.StructType
    # Each of these has two stored fields.
    columns: Sequence[TableColumn]

    def rows_that_may_have_changed(self) -> DataFrame:
        return self._as_today(self._stored.rows(self.work).where(self._may_have_changed(self.columns)))

    def require_one_value_per_event(self) -> None:
        events = self._stored.reader(self.work).events(self.table.state.event_files)
        for column in self.columns:
            self._refuse(column, events.where(self._differs(column)))

    def cut_versions(self) -> DataFrame:
        """Gives all rows of a table whose versions are dated by the runs that wrote them."""
        rows = self._stored.rows(self.work).selectExpr("*", f"false as {IS_CUT}", f"false as {IS_NEW}")
        added_at: dict[int, list[TableColumn]] = {}
        for column in self.columns:
            # Without the run's time nothing can be cut, so every row with two values is refused.
            moment = _run_that_added(self.table.log, column.stored_names[0]) or 0
            self._refuse(column, rows.where(f"{self._differs(column)} and _inserted_at >= {moment}L"))
            added_at.setdefault(moment, []).append(column)
        for moment, columns in sorted(added_at.items(), reverse=True):
            rows = self._cut_at(rows, f"{moment}L", columns)
        return self._as_today(rows, IS_CUT, IS_NEW)

    def _cut_at(self, rows: DataFrame, moment: str, columns: Sequence[TableColumn]) -> DataFrame:
        is_cut = f"{self._may_have_changed(columns)} and _inserted_at < {moment}"
        new_names = [column.stored_names[0] for column in columns]
        before = {name: null(self._stored.schema[name].dataType) for name in new_names}
        before |= {"_valid_to": moment, "_is_current": "false", "_is_deleted": "false"}
        after = {"_valid_from": moment, "_inserted_at": moment, IS_NEW: "true"}
        result = rows.where(f"not ({is_cut})")
        for values in (before | {IS_CUT: "true"}, after | {IS_CUT: "true"}):
            part = (f"{values.get(name, quote(name))} as {quote(name)}" for name in rows.columns)
            result = result.union(rows.where(is_cut).selectExpr(*part))
        return self.work.materialize(result)

    def _may_have_changed(self, columns: Sequence[TableColumn]) -> str:
        """A NULL under the former name was the value too, unless the row came after that name had gone."""
        names = (map(quote, column.stored_names) for column in columns)
        return any_of([*map(self._differs, columns), *(f"({new} is not null and {old} is null)" for new, old in names)])

    def _differs(self, column: TableColumn) -> str:
        kind, names = self.schema[column.name].dataType, column.stored_names
        new, old = (row_hash([(convert(quote(n), self._stored.schema[n].dataType, kind), kind)]) for n in names)
        return f"({quote(names[0])} is not null and {quote(names[1])} is not null and {new} <> {old})"

    def _refuse(self, column: TableColumn, rows: DataFrame) -> None:
        if count := rows.count():
            name, former = column.stored_names
            raise SchemaError(
                f"{count} value(s) of `{former}` would be in no version: their rows have another value in `{name}`, "
                "and nothing tells when that took its place. Undo the runs since then with `pipetree rollback`, and "
                f"run again. Or remove renamed_from to keep both columns, or drop `{former}` to give up its values."
            )

    def _as_today(self, rows: DataFrame, *others: str) -> DataFrame:
        return Projection.of(self.table.columns, self.schema, None).select(rows, *others)

    @cached_property
    def _stored(self) -> Scan:
        table = self.table
        return Scan.of(Snapshot(table.fqn, table.log, table.state_folder, table.erasures))


def _run_that_added(log: DeltaLog, name: str) -> int | None:
    """Gives its execution id, which is the time at which it began. None if the log no longer tells."""
    for (version, info), (before, _) in pairwise(log.history()):
        # A rollback only brings back a column that a run had added.
        if not log.actions(version, "metaData") or info.get("operation") == "RESTORE":
            continue
        if all(field["name"] != name for field in DeltaLog(log.location, before).schema["fields"]):
            return info.get(EXECUTION_ID)
    return None
