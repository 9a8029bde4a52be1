"""Turns a case's given rows into parents that look like stored tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pipetree_assets.commands.testing.cases import Rows
from pipetree_assets.commands.testing.values import by_column, type_of, typed
from pipetree_assets.config.by_name import ByName
from pipetree_assets.config.document import Plain
from pipetree_assets.config.model import Table
from pipetree_assets.config.type_names import arrow_type
from pipetree_assets.errors import LogicError
from pipetree_assets.table import clock

_STAMP = Plain(clock.EARLIEST)
_AUDIT = {"_inserted_at": _STAMP, "_updated_at": _STAMP, "_is_deleted": Plain("false"), "_execution_id": _STAMP}


@dataclass(frozen=True)
class GivenParent:
    table: Table
    schema: pa.StructType

    @staticmethod
    def of(table: Table, rows: Rows, named_types: Mapping[str, str]) -> "GivenParent":
        """`rows` are those of all cases in the file, so that a case can leave out a column, or have no rows."""
        declared = [*table.business_key, *(name for name, column in table.columns.items() if not column.drop)]
        declared, named = [*declared, *named_types], ByName(named_types.items())
        columns = by_column([*(_completed(table, row, 1) for row in rows or [{}]), dict.fromkeys(declared)])
        if "_valid_from" in columns:
            columns["_valid_to"] = columns["_valid_from"] = [*columns["_valid_from"], *columns.get("_valid_to", [])]
        types = {
            name: arrow_type(kind) if (kind := named.get(name) or table.declared(name).type) else type_of(values)
            for name, values in columns.items()
        }
        # A stored table has its own columns first.
        return GivenParent(table, pa.struct(sorted(types.items(), key=lambda item: item[0].startswith("_"))))

    def holding(self, rows: Rows) -> pa.Table:
        try:
            values = [typed(_completed(self.table, row, number), self.schema) for number, row in enumerate(rows, 1)]
            return pa.Table.from_pylist(values, pa.schema(self.schema))
        except ValueError as error:
            raise LogicError(f"A given row of {self.table.fqn} does not fit its column's type: {error}") from None


def _completed(table: Table, row: Mapping[str, Any], number: int) -> dict[str, Any]:
    """Adds what a run would add. A version is current unless the row says that it has ended or is deleted."""
    given = ByName(row.items())
    added: dict[str, Any] = {} if table.is_view else _AUDIT | {"_source_system": table.source and table.source.system}
    if table.surrogate_key:
        added[table.surrogate_key] = Plain(number)
    if table.strategy.keeps_versions:
        is_closed = given.get("_valid_to") is not None or str(given.get("_is_deleted")).lower() == "true"
        has_times = table.merge.valid_from or table.merge.is_dated or table.captures_log
        start = Plain("2000-01-01" if table.merge.is_dated else "2000-01-01 00:00") if has_times else _STAMP
        added |= {"_valid_from": start, "_valid_to": None, "_is_current": Plain(not is_closed)}
    return dict(row) | {name: value for name, value in added.items() if name not in given}
