"""What `pipetree show` says about a table."""

from collections.abc import Iterator, Sequence

from pipetree_assets.commands.testing.values import typed
from pipetree_assets.config.model import Table
from pipetree_assets.config.type_names import arrow_type
from pipetree_assets.errors import UsageError, WarehouseError, did_you_mean
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.sql import literal, quote
from pipetree_assets.logic.platform import Platform
from pipetree_assets.pipeline.discarding import Discarded
from pipetree_assets.report.difference import format_difference
from pipetree_assets.report.digest import one_line, shorten
from pipetree_assets.report.tables import table_lines
from pipetree_assets.table.changes import Changes
from pipetree_assets.table.run_log import last_runs
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot

_RUNS, _MAX_NOTE = 10, 500
_RUN_COLUMNS = {
    "run": "_execution_id",
    "status": "status",
    "inserted": "rows_inserted",
    "updated": "rows_updated",
    "deleted": "rows_deleted",
    "ms": "duration_ms",
    "version": "version_after",
}


def overview(graph: Graph, platform: Platform, table: Table) -> Iterator[str]:
    key = f" by {', '.join(table.business_key)}" if table.business_key else ""
    origin = f"{table.source.object} of {table.source.system}" if table.source else graph.logic[table.fqn].path.name
    yield one_line(f"{table.fqn}: {table.strategy}{key}, from {origin} ({table.place})")
    yield from [one_line(table.description)] if table.description else []
    for title, names in (("Parents", graph.declared_parents), ("Children", graph.declared_children)):
        yield from [f"{title}: {', '.join(names[table.fqn])}"] if names[table.fqn] else []
    if table.is_view:
        yield f'It is not stored. For its columns: pipetree sql "describe {table.fqn}"'
    elif (stored := platform.warehouse.open(table, starting_over=True)).exists:
        yield from _stored(table, stored)
    else:
        yield f"It has never been built in {platform.warehouse.root}."
    if runs := last_runs(platform.warehouse, table, _RUNS):
        head, rule, *lines = table_lines(list(_RUN_COLUMNS), ([run[c] for c in _RUN_COLUMNS.values()] for run in runs))
        yield from ["", head, rule]
        for line, run in zip(lines, runs, strict=True):
            error = run["error_type"] and f"{run['error_type']}: {run['error_message']}"
            yield line + "  up to date" * bool(run["up_to_date"])
            yield from (f"  {shorten(one_line(note), _MAX_NOTE)}" for note in [error, *(run["notes"] or [])] if note)


def _stored(table: Table, stored: Snapshot) -> Iterator[str]:
    scan = Scan.of(stored)
    size, days = f"{scan.size / 1e6:,.2f} MB in {scan.file_count} file(s)", len(scan.days)
    yield f"{Discarded.of(stored)}; {size}" + f"; {days} day(s)" * bool(days)
    yield from [f"Version {stored.version} at {stored.location}", ""]
    columns = ([c.name, c.type_name, table.declared(c.name).description or ""] for c in stored.columns)
    yield from table_lines(["column", "type", "description"], columns)


def key_query(platform: Platform, table: Table, given: Sequence[str]) -> str:
    """Gives SQL for all rows of a key, oldest first. Each part is `COLUMN=VALUE`, or the next key column's value."""
    columns = _built(platform, table).columns
    conditions, unnamed = [], iter(table.business_key)
    for part in given:
        name, has_name, value = part.partition("=")
        if not has_name:
            name, value = next(unnamed, ""), part
        if (column := columns.find(name.strip())) is None:
            key = ", ".join(table.business_key) or "not set"
            hint = did_you_mean(name, columns.names) or f" The business key is: {key}."
            raise UsageError(f"--key {part}: write COLUMN=VALUE, with a column of {table.fqn}.{hint}")
        kind = column.type_name
        conditions.append(f"{quote(column.name)} = cast({literal(value)} as {kind})")
        try:
            typed(value, arrow_type(kind))
        except ValueError:
            raise UsageError(f"--key {part}: `{column.name}` is a {kind}, and `{value}` is not.") from None
    order = "_valid_from nulls first, _valid_to nulls last" if columns.find("_valid_from") else "_inserted_at"
    name = f"{quote(table.table_schema)}.{quote(table.name)}"
    return f"select * from {name} where {' and '.join(conditions)} order by {order}"


def changes_of_run(graph: Graph, platform: Platform, table: Table, execution_id: int) -> str:
    from pipetree_assets.pipeline.difference import difference

    latest = _built(platform, table)
    if (version := latest.version_of_run(execution_id)) is None:
        if not last_runs(platform.warehouse, table, 1, execution_id):
            raise WarehouseError(f"The run log has no run {execution_id} of {table.fqn}. Leave out --run to see some.")
        return f"Run {execution_id} made no commit to {table.fqn}, as far back as its Delta log reaches."
    try:
        changes = Changes.of_commit(latest.at(version))
        before = latest.at(version - 1) if version else latest.with_files([], None, schema={"fields": []})
    except WarehouseError as error:
        raise WarehouseError(f"What run {execution_id} changed in {table.fqn} is no longer known: {error}.") from None
    with platform.classifying_errors():
        found = difference(graph, platform.workspace(), table, before, changes)
    return format_difference(f"{table.fqn}, version {version}", found)


def _built(platform: Platform, table: Table) -> Snapshot:
    if table.is_view:
        raise UsageError(f"{table.fqn} is a view, which has no keys and no versions. Query it with `pipetree sql`.")
    stored = platform.warehouse.open(table, starting_over=True)
    if not stored.exists:
        raise WarehouseError(f"{table.fqn} has never been built in {platform.warehouse.root}. Run the pipeline first.")
    return stored
