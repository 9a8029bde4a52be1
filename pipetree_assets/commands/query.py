"""A read-only query over the warehouse."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cache

from pyspark.sql import types as T

from pipetree_assets.engine.base import Note
from pipetree_assets.errors import LogicError, WarehouseError, did_you_mean
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.logic_files import Logic
from pipetree_assets.graph.sql import split_statements, versions_in_names
from pipetree_assets.logic.answer import Answer, answering
from pipetree_assets.logic.handover.inputs import Input, finder
from pipetree_assets.logic.handover.messages import Task, ViewQuery
from pipetree_assets.logic.platform import Platform
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import RUN_LOG, Snapshot
from pipetree_assets.table.warehouse import QUARANTINE, Warehouse

_ACCEPT_BY_FLAG = "To accept the embedded engine's result, give `pipetree sql` the flag --embedded-only."
_SHOW = re.compile(r"show\s+tables(?:\s+(?:in|from)\s+`?([\w-]+)`?)?(?:\s+(?:like\s+)?'(.*)')?", re.I)
_DESCRIBE = re.compile(r"desc(?:ribe)?\s+(?:table\s+)?(?:extended\s+)?(\S+)", re.I)


@contextmanager
def query(
    graph: Graph, platform: Platform, sql: str, note: Note, limit: int | None = None, engine_key: str | None = None
) -> Iterator[Answer]:
    """`engine_key` works as a table's key `engine` does."""
    statements = split_statements(sql)
    only = statements[0] if len(statements) == 1 else ""
    if show := _SHOW.fullmatch(only):
        yield _tables(graph, platform.warehouse, show[1], show[2])
    elif described := _DESCRIBE.fullmatch(only):
        if (fqn := _resolve(graph, described[1])) is None:
            hint = did_you_mean(described[1], graph.pipeline.declared)
            raise LogicError(f"No table is named `{described[1]}`.{hint}")
        with query(graph, platform, f"select * from {described[1]}", note, 0, engine_key) as empty:
            yield _columns(graph, fqn, empty.schema)
    elif re.match(r"(?i)(show|desc|describe)\s", only):
        raise LogicError("Beside queries, there are SHOW TABLES and DESCRIBE TABLE. For more, use `pipetree show`.")
    else:
        tables = _Tables(graph, platform.warehouse)
        task = Task(Logic.of_query(versions_in_names(sql, tables.name_at)), graph.pipeline.base_dir, limit=limit)
        with answering(platform, task, tables.find, note, engine_key, _ACCEPT_BY_FLAG) as answer:
            yield answer


class _Tables:
    """What a query can name: the pipeline's tables and views, quarantine tables, the run log, and past versions."""

    def __init__(self, graph: Graph, warehouse: Warehouse) -> None:
        self._graph, self._warehouse = graph, warehouse
        self._present = finder(graph, cache(self._open), lambda name: _resolve(graph, name))
        self._past: dict[str, Input] = {}

    def find(self, name: str) -> Input | ViewQuery | None:
        return self._past.get(name.partition(".")[0]) or self._present(name)

    def name_at(self, name: str, version: int) -> str | None:
        """Gives a made-up schema in which the table is at that version."""
        if (fqn := _resolve(self._graph, name)) is None:
            return None
        if fqn in self._graph.pipeline.views:
            raise LogicError(f"{fqn} is a view, which has no versions. Name a stored table.")
        schema = f"pipetree_past_{len(self._past)}"
        self._past[schema] = Input(f"{fqn}@{version}", _at_version(self._warehouse, self._open(fqn).view, version))
        return schema

    def _open(self, fqn: str) -> Input:
        # A query needs no state, and the run log has none.
        table = self._warehouse.open(self._graph.pipeline.tables.get(fqn, fqn), starting_over=True)
        if not table.exists:
            raise WarehouseError(f"{fqn} has never been built in {self._warehouse.root}. Run the pipeline first.")
        return Input(fqn, table)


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
    return Answer(_texts("namespace", "tableName", "strategy").add("built", T.BooleanType()), iter(rows))


def _columns(graph: Graph, fqn: str, schema: T.StructType) -> Answer:
    table = graph.pipeline.declared.get(fqn)
    rows = ([f.name, f.dataType.simpleString(), table and table.declared(f.name).description] for f in schema.fields)
    return Answer(_texts("col_name", "data_type", "comment"), rows)


def _texts(*names: str) -> T.StructType:
    return T.StructType([T.StructField(name, T.StringType()) for name in names])
