"""The d365_export system: a table folder of Dynamics 365's Export to Data Lake, then its change feed."""

from collections.abc import Iterable, Sequence
from datetime import date
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.config.model import Strategy
from pipetree_assets.errors import SourceError, did_you_mean
from pipetree_assets.sources.base import Extract, ParquetFiles, Reader, ReadRequest, Survey
from pipetree_assets.sources.dynamics.export import export_reader
from pipetree_assets.sources.dynamics.manifests import Exported, Manifests
from pipetree_assets.sources.dynamics.rows import Columns, Part, typed_batches, united
from pipetree_assets.sources.files.column_types import Misfit
from pipetree_assets.sources.files.ledger import Ledger
from pipetree_assets.sources.files.listing import fingerprint, unchanged
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.staging import stage
from pipetree_assets.sources.values.parse import matches
from pipetree_assets.storage import Location

HIGHEST_LSN = "0X" + "F" * 20
# Rows of the table folder get these too, so that all batches have the same columns.
_CHANGE = pa.schema({"Start_LSN": pa.string(), "Seq_Val": pa.string(), "DML_Action": pa.string()})
# Only one of the two folders has these, and they say nothing about the row.
_LEFT_OUT = ("_sysrowid", "lsn", "end_lsn", "update_mask")
# The feed writes these, or their numbers from 1.
_ACTIONS = ["DELETE", "INSERT", "BEFORE_UPDATE", "AFTER_UPDATE"]
_NOTHING = Exported(pa.schema([]), [])


def d365_export_reader(request: ReadRequest) -> Reader:
    return export_reader(request, _TableThenFeed)


class _TableThenFeed(Reader):
    def __init__(self, request: ReadRequest, root: Location, options: FileOptions) -> None:
        super().__init__(request)
        self._options, self._ledger = options, Ledger(request)
        name = request.source.object
        needs_all_rows = request.table.merge.snapshot or request.table.strategy == Strategy.REPLACE
        self._feed = None if needs_all_rows else Manifests(root, "ChangeFeed").table(name)
        self._changes = self._ledger.unread(self._feed.files) if self._feed else []
        self._only_changes = not needs_all_rows and "files" in request.memory
        if self._only_changes and self._feed is None:
            raise SourceError(
                f"{root} no longer has a change feed for `{name}`. Switch the feed on again, or read the export"
                f" into a new table, or {request.starting_over}."
            )
        known = self._ledger.entries
        self._is_wiped = bool(self._feed and known and not any(file.path in known for file in self._feed.files))
        if self._is_wiped:
            self._refuse_unless_full()
            self._only_changes, self._ledger.entries = False, {}
        # The highest log position that the table has been given.
        self._position: str = request.memory.get("position", "")
        self._table = _NOTHING if self._only_changes else _table_folder(root, name)

    def _refuse_unless_full(self) -> None:
        table = self.request.table
        can_compare = table.strategy is not Strategy.APPEND and table.merge.history == "arrival"
        if not (self.request.full and can_compare):
            advice = f"Run with `--run-mode full --select {table.fqn}`, which compares the table with the export."
            raise SourceError(
                "None of the change feed's files that were read before is left, so changes may be missing. "
                + (advice if can_compare else f"Read the export into a new table, or {self.request.starting_over}.")
            )

    def survey(self) -> Survey:
        if self._feed is None:
            columns = " ".join(f"{field.name} {field.type}" for field in self._table.schema)
            return Survey(
                fingerprint(self._table.files, self._options.model_dump_json(exclude_defaults=True) + columns)
            )
        return Survey(nothing_new=self._only_changes and not self._changes)

    def read(self, days: Sequence[date] | None = None) -> Extract:
        feed = self._feed or _NOTHING
        as_text = _CHANGE.append(pa.field("LSN", pa.string()))
        parsed = united([self._table.schema, feed.schema, as_text], self._options)
        own = [field for field in parsed if field.name.lower() not in _LEFT_OUT and field.name not in _CHANGE.names]
        schema = pa.schema([*own, *_CHANGE])
        rows = [Part(file, self._table.schema, appended=False) for file in self._table.files]
        changes = [Part(file, feed.schema, appended=True) for file in self._changes]
        read = partial(typed_batches, self.request, self._options)
        floor = self._floor(read(changes, parsed, partial(_as_changes, schema))) if self._is_wiped else None
        batches = chain(
            read(rows, parsed, partial(_as_inserts, schema, floor)), read(changes, parsed, partial(_as_changes, schema))
        )
        with unchanged([*self._table.files, *self._changes]):
            memory = self._ledger.with_read(self._changes) if self._feed else {}
            staged = stage(map(self._advance, batches), schema, self.request.staging)
        key = self.request.key_among(schema.names) if self._is_wiped else []
        keys = ParquetFiles(staged.files, pa.schema(map(staged.schema.field, key))) if key else None
        return Extract(staged, memory and memory | {"position": self._position}, is_once_only=bool(memory), keys=keys)

    def _advance(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        positions = batch["Start_LSN"].filter(pc.not_equal(batch["Start_LSN"], HIGHEST_LSN))
        self._position = max(self._position, pc.max(positions).as_py() or "")
        return batch

    def _floor(self, changes: Iterable[pa.RecordBatch]) -> str:
        """Returns a position between the wiped feed and the new one.

        A fresh copy's rows have none, and would count as old.
        """
        if self._position:
            return self._position
        first = min((pc.min(batch["Start_LSN"]).as_py() or HIGHEST_LSN for batch in changes), default=HIGHEST_LSN)
        if first == HIGHEST_LSN:
            raise SourceError("The export's rows can't be ranked yet. Run again once the new feed has a change.")
        return f"0X{int(first, 16) - 1:020X}"


def _table_folder(root: Location, name: str) -> Exported:
    manifests = Manifests(root, "Tables")
    if table := manifests.table(name):
        return table
    if manifests.names:
        raise SourceError(f"The manifests under {root} list no table `{name}`.{did_you_mean(name, manifests.names)}")
    raise SourceError(
        f"{root} has no Tables/Tables.manifest.cdm.json that leads to a table. `path` must name the environment's"
        " folder; for a folder of plain files, set `format`."
    )


def _as_inserts(schema: pa.Schema, floor: str | None, columns: Columns) -> pa.RecordBatch:
    positions = _positions(columns["lsn"])
    changed = {"start_lsn": positions, "dml_action": pa.repeat("INSERT", len(positions))}
    if floor:
        changed["start_lsn"] = raised = pc.max_element_wise(positions, floor)
        changed["seq_val"] = pc.if_else(pc.equal(raised, floor), HIGHEST_LSN, columns["seq_val"])
    return _batch(schema, columns | changed)


def _as_changes(schema: pa.Schema, columns: Columns) -> pa.RecordBatch:
    written = columns["dml_action"]
    spellings = pa.array([*_ACTIONS, "1", "2", "3", "4"])
    actions = pa.array(_ACTIONS * 2).take(pc.index_in(pc.ascii_upper(written), spellings))
    _refuse(actions.is_null(), written, f"`DML_Action` should be one of {', '.join(_ACTIONS)}")
    changed = {"dml_action": actions}
    for name in ("Start_LSN", "Seq_Val"):
        written = columns[name.lower()]
        changed[name.lower()] = positions = _positions(written)
        _refuse(pc.and_(positions.is_null(), pc.not_equal(written, "")), written, f"`{name}` should be hexadecimal")
    unranked = pc.and_(pc.equal(actions, "DELETE"), changed["start_lsn"].is_null())
    changed["start_lsn"] = pc.if_else(unranked, HIGHEST_LSN, changed["start_lsn"])
    return _batch(schema, columns | changed).filter(pc.not_equal(actions, "BEFORE_UPDATE"))


def _positions(text: pa.Array) -> pa.Array:
    """Spells log positions in one way, so that they sort as text. Anything else becomes NULL."""
    text = pc.ascii_upper(text)
    digits = pc.utf8_lpad(pc.replace_substring(text, "0X", ""), 20, "0")
    valid = matches(text, "0X[0-9A-F]{1,20}|[0-9A-F]{20}")
    return pc.if_else(valid, pc.binary_join_element_wise("0X", digits, ""), pa.scalar(None, pa.string()))


def _refuse(wrong: pa.Array, values: pa.Array, rule: str) -> None:
    if (row := pc.index(wrong, True).as_py()) >= 0:
        raise Misfit(row, f"{rule}, but is `{values[row].as_py() or ''}`.")


def _batch(schema: pa.Schema, columns: Columns) -> pa.RecordBatch:
    return pa.record_batch([columns[name.lower()] for name in schema.names], schema)
