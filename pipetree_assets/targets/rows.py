"""Gives an original's rows, or its changed ones, as Arrow tables that a target takes."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.base import Note
from pipetree_assets.engine.pyspark_private import arrow_type
from pipetree_assets.engine.sql_text import null, quote
from pipetree_assets.graph.logic_files import Logic
from pipetree_assets.logic.handover.choice import Choice
from pipetree_assets.logic.handover.engines import Engines
from pipetree_assets.logic.handover.inputs import Input, finder
from pipetree_assets.logic.handover.messages import Rows, Task
from pipetree_assets.merge.schema.types import storable
from pipetree_assets.merge.sql.frames import join
from pipetree_assets.merge.sql.signed import NET, ROW, net
from pipetree_assets.merge.sql.windows import Window
from pipetree_assets.pipeline.run import Run
from pipetree_assets.storage import LocalLocation
from pipetree_assets.storage.parquet import row_groups, write_parquet
from pipetree_assets.table.audit_times import aliased_stamps, stamp_columns
from pipetree_assets.table.changes import CAME, SIGN, WENT, Changes
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.schema.conversion import convert
from pipetree_assets.table.schema.row_hash import row_hash
from pipetree_assets.table.workspace import Workspace
from pipetree_assets.targets.layout import ROW_HASH
from pipetree_assets.targets.originals import Original

_IN_A_TABLE = "To accept the embedded engine's result, publish a table with `engine: embedded` in the view's place."


@dataclass(frozen=True)
class SourceRows:
    """All rows of an original. In a frame, the columns are named `c0`, `c1` and so on."""

    work: Workspace
    schema: T.StructType
    frame: DataFrame
    # It is unknown if another program has written files without statistics.
    count: int | None
    # The columns that are audit times, if they are whole numbers.
    times: set[str]

    @staticmethod
    def of(run: Run, work: Workspace, original: Original, note: Note) -> "SourceRows":
        for snapshot in original.snapshots.values():
            Scan.of(snapshot).require_intact()
        if original.stored is None:
            return _computed(run, work, original, note)
        scan = Scan.of(original.stored)
        rows = _in_slots(scan.rows(work), scan.schema)
        return SourceRows(work, scan.schema, rows, scan.row_count, stamp_columns([original.stored]))

    @property
    def slots(self) -> list[str]:
        return _slots(self.schema)

    def hashed(self, frame: DataFrame, *others: str) -> DataFrame:
        values = zip(self.slots, (field.dataType for field in self.schema), strict=True)
        return frame.selectExpr(*self.slots, f"{row_hash(values)} as {ROW_HASH}", *others)

    def whole(self) -> Iterator[pa.Table]:
        return self.as_arrow(self.hashed(self.frame), self.schema.names)

    def since(self, changes: Changes) -> "NetRows":
        return NetRows.of(self, self.hashed(_in_slots(changes.rows(self.work, self.schema), self.schema, SIGN), SIGN))

    def compared_with(self, hashes: Iterable[pa.RecordBatch]) -> "NetRows":
        """Takes the hashes of the rows that a copy has. Of those that are to go, nothing else is known."""
        write_parquet(file := self.work.new_file(), hashes, pa.schema({ROW_HASH: pa.int64()}))
        unknown = (f"{null(field.dataType)} as {slot}" for slot, field in zip(self.slots, self.schema, strict=True))
        held = self.work.read([file], T.StructType().add(ROW_HASH, T.LongType()))
        went = held.selectExpr(*unknown, ROW_HASH, f"{WENT}L as {SIGN}")
        return NetRows.of(self, self.hashed(self.frame, f"{CAME}L as {SIGN}").union(went))

    def as_arrow(self, hashed: DataFrame, names: list[str]) -> Iterator[pa.Table]:
        """Gives these columns under their names, and `ROW_HASH`."""
        slots = dict(zip(self.schema.names, self.slots, strict=True))
        schema = pa.schema({name: arrow_type(self.schema[name].dataType) for name in names} | {ROW_HASH: pa.int64()})
        for rows in row_groups(self.work.batches(hashed.select(*map(slots.__getitem__, names), ROW_HASH))):
            yield rows.rename_columns(schema.names).cast(schema)


@dataclass(frozen=True)
class NetRows:
    """The rows that a copy must lose and gain. A row that is there twice too often is given twice."""

    source: SourceRows
    signed: DataFrame
    nets: DataFrame
    # These two count equal rows once.
    going: int
    coming: int

    @staticmethod
    def of(source: SourceRows, signed: DataFrame) -> "NetRows":
        nets, counts = source.work.materialize_and_tally([net(signed, ROW_HASH)], f"{NET} < 0", f"{NET} > 0")
        return NetRows(source, signed, nets, *counts)

    def with_sign(self, sign: int, names: list[str]) -> Iterator[pa.Table]:
        nets, rows = self.nets.where(f"{NET} * {sign} > 0"), self.signed.where(f"{SIGN} = {sign}")
        place = f"row_number() {Window([ROW_HASH], [ROW_HASH]).over} as place"
        numbered = join(nets, rows, f"{ROW} = {ROW_HASH}", "inner").selectExpr("*", place)
        return self.source.as_arrow(numbered.where(f"place <= abs({NET})"), names)


def _slots(schema: T.StructType) -> list[str]:
    return [f"c{place}" for place in range(len(schema))]


def _in_slots(frame: DataFrame, schema: T.StructType, *others: str) -> DataFrame:
    return frame.selectExpr(*map("{} as {}".format, map(quote, schema.names), _slots(schema)), *others)


def _computed(run: Run, work: Workspace, view: Original, note: Note) -> SourceRows:
    """Computes the view once, as `pipetree sql` would."""
    graph, table, logic = run.graph, view.table, run.graph.logic[view.table.fqn]
    times = stamp_columns(view.snapshots.values()) | aliased_stamps(
        logic.text, logic.views, view.snapshots, graph.resolve
    )

    def staged(frame: DataFrame, given: T.StructType, held: T.StructType) -> SourceRows:
        schema = T.StructType([T.StructField(f.name, storable(f.name, f.dataType, T.StringType())) for f in given])
        slots = _slots(schema)
        types = zip(slots, held, schema, strict=True)
        values = (f"{convert(slot, old.dataType, new.dataType)} as {slot}" for slot, old, new in types)
        rows, count = work.materialize_and_count(frame.toDF(*slots).selectExpr(*values))
        return SourceRows(work, schema, rows, count, times)

    def from_frame(frame: DataFrame) -> SourceRows:
        return staged(frame, frame.schema, frame.schema)

    def from_files(rows: Rows) -> SourceRows:
        held = T.StructType.fromJson(dict(rows.file_schema))
        frame = work.read([LocalLocation(file) for file in rows.files], held)
        return staged(frame, T.StructType.fromJson(dict(rows.schema)), held)

    query = Logic.of_query(f"select * from {quote(table.table_schema)}.{quote(table.name)}")
    find = finder(graph, lambda fqn: Input(fqn, view.snapshots[fqn]))
    with ExitStack() as cleanup:
        engines = Engines(run.platform, Task(query, graph.pipeline.base_dir), find, cleanup)
        return Choice(engines, from_frame, from_files, note, _IN_A_TABLE).compute()[0]
