"""NOT NULL and `delta.invariants`, which another program may have put on a column, and every writer must enforce."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from pipetree_assets.config.by_name import spellings
from pipetree_assets.config.model import Table
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import BatchError, WarehouseError
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.workspace import Workspace

INVARIANT = "delta.invariants"


def with_constraints(schema: StructType, before: Snapshot | None) -> dict[str, Any]:
    """Gives the schema in Delta's form. A column that was NOT NULL `before` stays so."""
    required = []
    for column in before.columns if before else ():
        if any(re.search(f'"nullable": false|"{INVARIANT}"', json.dumps(field["type"])) for field in column.stored):
            raise WarehouseError(f"A field of `{column.name}` has a constraint, which we can't enforce. Drop it.")
        if not all(field["nullable"] for field in column.stored):
            required.append(column.name)
    plain = schema.jsonValue()
    return plain | {
        "fields": [field | {"nullable": field["name"] not in spellings(required)} for field in plain["fields"]]
    }


def enforce_constraints(
    work: Workspace, table: Table, schema: Mapping[str, Any], new_rows: Callable[[], DataFrame | None]
) -> None:
    """Most tables have none, and are spared the planning of `new_rows`."""
    conditions = {}
    for field in schema["fields"]:
        if not field["nullable"]:
            conditions[f"NOT NULL on `{field['name']}`"] = f"{quote(field['name'])} is not null"
        if invariant := field["metadata"].get(INVARIANT):
            written = json.loads(invariant)["expression"]["expression"]
            conditions[f"the invariant `{written}`"] = written
    if not (conditions and (rows := new_rows())):
        return
    for_engine = (
        work.engine.table_expression(rows, each, table.engine, lambda _: None) for each in conditions.values()
    )
    (counts,) = rows.selectExpr(*(f"count_if(not coalesce(({each}), false))" for each in for_engine)).collect()
    for constraint, count in zip(conditions, counts, strict=True):
        if count:
            raise BatchError(
                f"{count} row(s) break {constraint}, which was put on the Delta table. Nothing was written. "
                "Correct the rows, keep them out with a `drop` check, or drop the constraint."
            )
