"""A table as its readers see it: at one version, as a dry run would leave it, or cut to some of its rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Any

from pipetree_assets.table.changes import CAME, WENT, Exchange, Piece, Shape, exchange_in, versions_since
from pipetree_assets.table.files.damage import require_marks
from pipetree_assets.table.files.foreign_files import require_our_calendar
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state import State

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from pipetree_assets.engine.base import Engine
    from pipetree_assets.table.workspace import Workspace


@dataclass(frozen=True)
class Preview:
    kept: Sequence[DataFile]
    # Files that hold the partition column too.
    added: Sequence[DataFile]
    # None where there are no files.
    work: "Workspace | None"
    # In a dry run, the state of the table as it is stored.
    stored: State | None = None


@dataclass(frozen=True)
class TableView:
    log: DeltaLog
    state: State
    schema: Mapping[str, Any]
    partition_by: str | None
    preview: Preview | None = None

    @staticmethod
    def of(table: Snapshot) -> "TableView":
        return TableView(table.log, table.state, table.log.schema, table.log.partition_by)

    @property
    def id(self) -> str:
        return self.state.table_id or (str(self.log.delta.metadata().id) if self.log.delta else "")

    @property
    def files(self) -> Sequence[DataFile]:
        return [*self.preview.kept, *self.preview.added] if self.preview else self.log.files

    def exchange_since(self, data_versions: Collection[str]) -> Exchange:
        """Since the table last had one of these. Raises `ChangesLost` if that is no longer known."""
        log, preview, now = self.log, self.preview, Shape.of(self.schema, self.partition_by)
        if self.state.data_version in data_versions:
            return Exchange([], now)
        if preview is None or preview.stored is None:
            return exchange_in(log, versions_since(log, data_versions))
        versions = range(0) if preview.stored.data_version in data_versions else versions_since(log, data_versions)
        before = [Piece(file, WENT, Shape.of(log.schema, log.partition_by)) for file in log.files]
        return exchange_in(log, versions, [*before, *(Piece(file, CAME, now) for file in self.files)])

    def emptied(self) -> "TableView":
        """How a table that is being rebuilt with `--init` sees itself."""
        return replace(self, preview=Preview([], [], None))

    def read(self, engine: "Engine", session: "SparkSession", days: Iterable[date] | None = None) -> "DataFrame":
        from pyspark.sql.types import StructType

        from pipetree_assets.engine.sql_text import is_on, null, quote

        schema = StructType.fromJson(dict(self.schema))

        def cut(rows: "DataFrame", wanted: Iterable[date] | None) -> "DataFrame":
            if wanted is None or self.partition_by is None:
                return rows
            return rows.where(is_on(quote(self.partition_by), schema[self.partition_by].dataType, wanted))

        if self.preview is None:
            if engine.name == "embedded":
                require_our_calendar(self.log, self.state.version)
            require_marks(self.log.files if self.log.protocol.may_have_marks else ())
            return cut(engine.read_delta(session, self.log.location, self.log.version), days)
        if self.preview.work is None:
            return engine.read_parquet(session, [], schema)
        added = [file.location for file in self.preview.added]
        if self.partition_by is None or not self.preview.kept:
            files = [*self.preview.work.unmarked(self.preview.kept), *added]
            return cut(self.preview.work.footers.read(engine, session, files, schema), days)
        stored = {field["name"] for field in self.log.schema["fields"]}
        kept = cut(
            engine.read_delta(session, self.log.location, self.log.version),
            {file.day for file in self.preview.kept if file.day},
        )
        kept = kept.selectExpr(
            *(f"{quote(f.name) if f.name in stored else null(f.dataType)} as {quote(f.name)}" for f in schema)
        )
        return cut(kept.union(self.preview.work.footers.read(engine, session, added, schema)), days)
