"""NOT NULL and `delta.invariants`, which another program may have put on a column, and every writer must enforce."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame

from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import BatchError, WarehouseError
from pipetree_assets.merge.schema.layout import INVARIANT
from pipetree_assets.merge.stored_rows import StoredRows


def schema_to_commit(stored: StoredRows) -> dict[str, Any]:
    """The layout's schema in Delta's form. A column that was NOT NULL stays so."""
    before = stored.target.stored.log.schema["fields"] if stored.target.state.is_built else []
    required = {
        stored.target.renames.get(field["name"], field["name"]).lower() for field in before if not field["nullable"]
    }
    schema = stored.layout.schema.jsonValue()
    return schema | {"fields": [f | {"nullable": f["name"].lower() not in required} for f in schema["fields"]]}


def enforce_constraints(stored: StoredRows, frames: Sequence[DataFrame]) -> None:
    for column in stored.target.schema.jsonValue()["fields"]:
        if re.search(f'"nullable": false|"{INVARIANT}"', json.dumps(column["type"])):
            raise WarehouseError(f"A field of `{column['name']}` has a constraint, which we can't enforce. Drop it.")
    conditions = {}
    for field in schema_to_commit(stored)["fields"]:
        if not field["nullable"]:
            conditions[f"NOT NULL on `{field['name']}`"] = f"{quote(field['name'])} is not null"
        if invariant := field["metadata"].get(INVARIANT):
            written = json.loads(invariant)["expression"]["expression"]
            conditions[f"the invariant `{written}`"] = written
    for frame in frames if conditions else ():
        engine, key = stored.work.engine, stored.target.table.engine
        mended = (engine.table_expression(frame, text, key, lambda note: None) for text in conditions.values())
        (counts,) = frame.selectExpr(*(f"count_if(not coalesce(({text}), false))" for text in mended)).collect()
        for constraint, count in zip(conditions, counts, strict=True):
            if count:
                raise BatchError(
                    f"{count} row(s) break {constraint}, which was put on the Delta table. Nothing was written. "
                    "Mend the rows, keep them out with a `drop` check, or drop the constraint."
                )
