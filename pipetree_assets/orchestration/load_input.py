"""Gives a table to a user's own asset, in the form that its annotation asks for."""

from datetime import date
from typing import Any

import dagster as dg
import pyarrow as pa

from pipetree_assets.config.model import Strategy
from pipetree_assets.errors import UsageError, WarehouseError
from pipetree_assets.logic.platform import Platform
from pipetree_assets.table.scan import Scan

TABLE_NAME = "dagster/table_name"


def load_table(context: dg.InputContext, platform: Platform) -> Any:
    declared = (context.upstream_output and context.upstream_output.definition_metadata) or {}
    name = declared.get(TABLE_NAME) or ".".join(context.asset_key.path[-2:])
    fqn = str(getattr(name, "value", name))
    strategy = declared.get("strategy")
    if getattr(strategy, "value", strategy) == Strategy.VIEW:
        raise UsageError(f"The input {fqn} is a view, which is not stored. Give it `strategy: replace`.")
    table = platform.warehouse.open(fqn)
    if not table.state.is_built:
        raise WarehouseError(f"The input {fqn} has never been built. Materialize it first.")
    days = None
    if table.partition_by and context.has_partition_key and context.has_asset_partitions:
        days = {date.fromisoformat(key) for key in context.asset_partition_keys}
    scan = Scan.of(table).on_days(days)

    wanted = context.dagster_type.typing_type
    library = getattr(wanted, "__module__", "").partition(".")[0]
    if wanted is Any or library == "pyspark":
        return scan.for_logic(platform.engine, platform.engine.session)
    if library not in ("pyarrow", "pandas"):
        raise UsageError(f"Annotate the input {fqn} as a Spark DataFrame, a pyarrow.Table or a pandas.DataFrame.")
    rows = scan.batches()
    if wanted is pa.RecordBatchReader:
        return rows
    return rows.read_all().to_pandas() if library == "pandas" else rows.read_all()
