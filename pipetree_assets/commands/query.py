"""A read-only query over the warehouse."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

import pyarrow as pa
from pyspark.sql import types as T

from pipetree_assets.engine.base import Note
from pipetree_assets.engine.pyspark_private import arrow_type
from pipetree_assets.errors import LogicError, UsageError, WarehouseError, did_you_mean
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.logic_files import Logic
from pipetree_assets.graph.sql import split_statements, versions_in_names
from pipetree_assets.logic.answer import Answer, answering
from pipetree_assets.logic.handover.inputs import Input, finder
from pipetree_assets.logic.handover.messages import Task, ViewQuery
from pipetree_assets.logic.platform import Platform
from pipetree_assets.table.audit_times import aliased_stamps, stamp_columns, with_timestamps
from pipetree_assets.table.published.model import PublishedState, TableVersion
from pipetree_assets.table.published.opening import columns_held_back, open_version
from pipetree_assets.table.published.past import AsOf, state_as_of
from pipetree_assets.table.published.store import published_state
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import RUN_LOG, Snapshot
from pipetree_assets.table.warehouse import QUARANTINE, Warehouse

_ACCEPT_BY_FLAG = "To accept the embedded engine's result, give `pipetree sql` the flag --embedded-only."
_SEE_LATEST = "To read its latest commit, add --latest, or latest=True in Python"
_SHOW = re.compile(r"show\s+tables(?:\s+(?:in|from)\s+`?([\w-]+)`?)?(?:\s+(?:like\s+)?'(.*)')?", re.I)
_DESCRIBE = re.compile(r"desc(?:ribe)?\s+(?:table\s+)?(?:extended\s+)?(\S+)", re.I)


@dataclass(frozen=True)
class Reading:
    """Which versions of the tables a query reads. By default they are the published ones."""

    as_of: AsOf | None = None
    # Each table's latest commit.
    latest: bool = False

    def __post_init__(self) -> None:
        if self.latest and self.as_of is not None:
            raise UsageError("Ask either for the latest commits or for an earlier state, not for both.")


LATEST = Reading(latest=True)


@contextmanager
def query(
    graph: Graph,
    platform: Platform,
    sql: str,
    note: Note,
    limit: int | None = None,
    engine_key: str | None = None,
    reading: Reading = LATEST,
) -> Iterator[Answer]:
    """`engine_key` works as a table's key `engine` does."""
    with _answering(_Tables(graph, platform, reading, note), sql, limit, engine_key) as answer:
        yield answer


def query_as_arrow(
    graph: Graph, platform: Platform, sql: str, note: Note, engine_key: str | None, reading: Reading
) -> pa.Table:
    """Gives the whole result, with its audit times as timestamps."""
    tables = _Tables(graph, platform, reading, note)
    with _answering(tables, sql, None, engine_key) as answer:
        schema = pa.schema((field.name, arrow_type(field.dataType)) for field in answer.schema)
        parts = [pa.table(list(map(_cast, batch.columns, schema.types)), schema.names) for batch in answer.batches]
    rows = pa.concat_tables(parts) if parts else schema.empty_table()
    aliases = aliased_stamps(sql, tables.views, tables.opened, lambda name: _resolve(graph, name))
    for name in stamp_columns(tables.opened.values()) | aliases:
        # The query may have given that name to other numbers.
        with suppress(ValueError):
            rows = with_timestamps(rows, [name])
    return rows


def _cast(values: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """A result that was handed over has come through Parquet, in which an untyped NULL, say, has become text."""
    with suppress(pa.ArrowNotImplementedError):
        return values.cast(kind)
    return values


@contextmanager
def _answering(tables: "_Tables", sql: str, limit: int | None, engine_key: str | None) -> Iterator[Answer]:
    graph, platform = tables.graph, tables.platform
    statements = split_statements(sql)
    only = statements[0] if len(statements) == 1 else ""
    if show := _SHOW.fullmatch(only):
        yield _tables(graph, platform.warehouse, show[1], show[2])
    elif described := _DESCRIBE.fullmatch(only):
        if (fqn := _resolve(graph, described[1])) is None:
            hint = did_you_mean(described[1], graph.pipeline.declared)
            raise LogicError(f"No table is named `{described[1]}`.{hint}")
        with _answering(tables, f"select * from {described[1]}", 0, engine_key) as empty:
            yield _columns(graph, fqn, empty.schema)
    elif re.match(r"(?i)(show|desc|describe)\s", only):
        raise LogicError("Beside queries, there are SHOW TABLES and DESCRIBE TABLE. For more, use `pipetree show`.")
    else:
        task = Task(Logic.of_query(versions_in_names(sql, tables.name_at)), graph.pipeline.base_dir, limit=limit)
        try:
            with answering(platform, task, tables.find, tables.note, engine_key, _ACCEPT_BY_FLAG) as answer:
                yield answer
        except LogicError as error:
            if hint := tables.columns_held_back():
                raise LogicError(f"{error}{hint}") from error
            raise


class _Tables:
    """What a query can name: the pipeline's tables and views, quarantine tables, the run log, and past versions."""

    def __init__(self, graph: Graph, platform: Platform, reading: Reading, note: Note) -> None:
        self.graph, self.platform, self.note = graph, platform, note
        self._warehouse, self._as_of = platform.warehouse, reading.as_of
        self._present = finder(graph, cache(self._open), lambda name: _resolve(graph, name))
        self._past: dict[str, Input] = {}
        self.opened: dict[str, Snapshot] = {}
        # The SQL of each view that was read, after those that it reads.
        self.views: dict[str, str] = {}
        self._state = None
        if reading.as_of is not None:
            self._state = state_as_of(self._warehouse, reading.as_of)
        elif not reading.latest:
            self._state = published_state(self._warehouse)

    def find(self, name: str) -> Input | ViewQuery | None:
        if (fqn := _resolve(self.graph, name)) in self.graph.pipeline.views:
            self.views |= {**self.graph.logic[fqn].views, fqn: self.graph.logic[fqn].text}
        return self._past.get(name.partition(".")[0]) or self._present(name)

    def columns_held_back(self) -> str:
        if self._state is None or self._as_of is not None:
            return ""
        declared = self.graph.pipeline.tables
        read = [(declared[fqn], table) for fqn, table in self.opened.items() if fqn in declared]
        return "".join(columns_held_back(self._warehouse, self._state, *pair) for pair in read)

    def name_at(self, name: str, version: int) -> str | None:
        """Gives a made-up schema in which the table is at that version."""
        if (fqn := _resolve(self.graph, name)) is None:
            return None
        if fqn in self.graph.pipeline.views:
            raise LogicError(f"{fqn} is a view, which has no versions. Name a stored table.")
        schema = f"pipetree_past_{len(self._past)}"
        table = self.opened[f"{fqn}@{version}"] = _at_version(self._warehouse, self._latest(fqn), version)
        self._past[schema] = Input(f"{fqn}@{version}", table)
        return schema

    def _open(self, fqn: str) -> Input:
        table = self._latest(fqn)
        if self._state and fqn in self.graph.pipeline.tables:
            table = self._published(fqn, table, self._state)
        elif self._as_of is not None:
            self.note(f"{fqn} is not part of a published state, so it is read as it is now")
        self.opened[fqn] = table
        return Input(fqn, table)

    def _latest(self, fqn: str) -> Snapshot:
        # A query needs no state, and the run log has none.
        table = self._warehouse.open(self.graph.pipeline.tables.get(fqn, fqn), starting_over=True)
        if not table.exists:
            if self._as_of is not None:
                raise self._not_in_state(fqn)
            raise WarehouseError(f"{fqn} has never been built in {self._warehouse.root}. Run the pipeline first.")
        return table

    def _not_in_state(self, fqn: str) -> WarehouseError:
        return WarehouseError(f"{fqn} had not been published as of {self._as_of}, or has been dropped since.")

    def _published(self, fqn: str, latest: Snapshot, state: PublishedState) -> Snapshot:
        wanted, cause = state.version_of(latest.id, latest.fqn), state.cause_for(latest.id)
        if self._as_of is not None:
            if wanted is None:
                raise self._not_in_state(fqn)
            if cause:
                self.note(f"{fqn} was held back then, with the cause: {cause}")
        elif wanted is None:
            why = f"it is held back, as {cause}" if cause else "no run of it has come to its end"
            raise WarehouseError(f"{fqn} has not been published: {why}. {_SEE_LATEST}.")
        elif cause:
            self.note(f"{fqn} is held back at version {wanted.version}, as {cause}. {_SEE_LATEST}")
        elif TableVersion.of(latest).is_ahead_of(wanted):
            self.note(f"{fqn} has changed since version {wanted.version}, which is the published one. {_SEE_LATEST}")
        return open_version(latest, wanted, self.platform.workspace)


def _at_version(warehouse: Warehouse, latest: Snapshot, version: int) -> Snapshot:
    """The columns have the names that they had at that version."""
    fqn = latest.fqn
    if version > latest.version:
        raise WarehouseError(f"{fqn} has no version {version}. Its latest is {latest.version}.")
    with suppress(WarehouseError):
        if not Scan.of(past := warehouse.open(fqn, version, starting_over=True)).is_damaged():
            return past
    raise WarehouseError(f"Version {version} of {fqn} can no longer be read: `maintain` or `erase` has cleared it.")


def _resolve(graph: Graph, name: str) -> str | None:
    plain = name.replace("`", "").lower()
    if found := graph.resolve(name):
        return found
    if plain.endswith(QUARANTINE) and (owner := graph.resolve(plain.removesuffix(QUARANTINE))):
        return owner + QUARANTINE
    return RUN_LOG if f".{RUN_LOG}".endswith("." + ".".join(plain.split(".")[-2:])) else None


def _tables(graph: Graph, warehouse: Warehouse, schema: str | None, pattern: str | None) -> Answer:
    declared, rows = graph.pipeline.declared, []
    schemas = {table.table_schema.lower() for table in declared.values()} | {"_meta"}
    if schema and schema.lower() not in schemas:
        raise LogicError(f"No schema is named `{schema}`.{did_you_mean(schema, schemas)}")
    for fqn in sorted([*declared, *(fqn + QUARANTINE for fqn in graph.pipeline.tables), RUN_LOG]):
        (own_schema, name), table = fqn.split("."), declared.get(fqn)
        is_named = any(fnmatchcase(name.lower(), part) for part in (pattern or "*").lower().split("|"))
        if is_named and own_schema.lower() == (schema or own_schema).lower():
            is_built = None if table and table.is_view else any(warehouse.location(fqn).children())
            if table or is_built:
                rows.append([own_schema, name, table.strategy.value if table else "append", is_built])
    return _answer_of(_texts("namespace", "tableName", "strategy").add("built", T.BooleanType()), rows)


def _columns(graph: Graph, fqn: str, schema: T.StructType) -> Answer:
    table = graph.pipeline.declared.get(fqn)
    rows = [[f.name, f.dataType.simpleString(), table and table.declared(f.name).description] for f in schema.fields]
    return _answer_of(_texts("col_name", "data_type", "comment"), rows)


def _answer_of(schema: T.StructType, rows: list[list[Any]]) -> Answer:
    columns = [pa.array([row[place] for row in rows], arrow_type(f.dataType)) for place, f in enumerate(schema)]
    return Answer(schema, iter([pa.record_batch(columns, schema.names)]))


def _texts(*names: str) -> T.StructType:
    return T.StructType([T.StructField(name, T.StringType()) for name in names])
