"""Gives a table to a user's own asset, in the form that its annotation asks for."""

from datetime import date
from typing import Any

import dagster as dg
import pyarrow as pa
from deltalake import DeltaTable

from pipetree_assets.config.model import Strategy
from pipetree_assets.errors import UsageError, WarehouseError
from pipetree_assets.logic.platform import Platform
from pipetree_assets.logic.table_view import TableView

TABLE_NAME = "dagster/table_name"


def load_table(context: dg.InputContext, platform: Platform) -> Any:
    declared = (context.upstream_output and context.upstream_output.definition_metadata) or {}
    name = declared.get(TABLE_NAME) or ".".join(context.asset_key.path[-2:])
    fqn = str(getattr(name, "value", name))
    strategy = declared.get("strategy")
    if getattr(strategy, "value", strategy) == Strategy.VIEW:
        raise UsageError(f"The input {fqn} is a view, which is not stored. Give it `strategy: replace`.")
    view = TableView.of(platform.warehouse.open(fqn))
    if view.log.delta is None or not view.state.is_built:
        raise WarehouseError(f"The input {fqn} has never been built. Materialize it first.")
    days = None
    if view.partition_by and context.has_partition_key and context.has_asset_partitions:
        days = {date.fromisoformat(key) for key in context.asset_partition_keys}

    wanted = context.dagster_type.typing_type
    library = getattr(wanted, "__module__", "").partition(".")[0]
    if wanted is Any or library == "pyspark":
        return view.read(platform.engine, platform.engine.session, days)
    if library not in ("pyarrow", "pandas"):
        raise UsageError(f"Annotate the input {fqn} as a Spark DataFrame, a pyarrow.Table or a pandas.DataFrame.")
    rows = _arrow_rows(view.log.delta, _on_days(view, days))
    if wanted is pa.RecordBatchReader:
        return rows
    return rows.read_all().to_pandas() if library == "pandas" else rows.read_all()


def _arrow_rows(delta: DeltaTable, predicate: str | None) -> pa.RecordBatchReader:
    """Not through `to_pyarrow_dataset`, which refuses deletion vectors and calls Python from Arrow's threads."""
    # The scan gives text and bytes as views, which much of pyarrow can't work with.
    return pa.RecordBatchReader.from_stream(delta.scan(predicate=predicate)).cast(pa.schema(delta.schema().to_arrow()))


def _on_days(view: TableView, days: set[date] | None) -> str | None:
    """In DataFusion's SQL, with each day as the table spells it."""
    if days is None or view.partition_by is None:
        return None
    column = view.partition_by.replace('"', '""')
    values = sorted({f"'{file.partition_value}'" for file in view.log.files if file.day in days})
    return f'"{column}" in ({", ".join(values)})' if values else "false"
