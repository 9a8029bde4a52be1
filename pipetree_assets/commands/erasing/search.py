"""Where one table, with its quarantine, holds the keys. Nothing is written here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.errors import UsageError
from pipetree_assets.storage import Location
from pipetree_assets.table.erasures import ColumnNames, Keys
from pipetree_assets.table.files.damage import require_intact
from pipetree_assets.table.files.key_search import Found, KeySearch
from pipetree_assets.table.files.key_text import NULL, SEPARATOR, shortest_number
from pipetree_assets.table.files.parquet_files import DamagedFile
from pipetree_assets.table.log.data_files import DataFile
from pipetree_assets.table.log.deleted_rows import marked_positions
from pipetree_assets.table.log.deletion_vectors import is_vector_file
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.upkeep import purge
from pipetree_assets.table.warehouse import QUARANTINE, Warehouse

# What the unknown member has in a key column of numbers, dates or timestamps.
_MEMBERS_VALUES = {"-1", "1900-01-01", "1900-01-01 00:00:00"}


@dataclass(frozen=True)
class Holding:
    """What one Delta table holds of the keys."""

    stored: Snapshot
    # The files of its newest version that hold any, by their paths in the log and in the state.
    files: Mapping[str, Found]
    events: Mapping[str, Found]
    # Older files, marked rows, the log's statistics or the watermark hold them, or may.
    has_traces: bool

    @property
    def rows(self) -> int:
        return sum(found.rows for found in self.files.values())

    @property
    def holds_any(self) -> bool:
        return bool(self.files or self.events or self.has_traces)

    @property
    def to_copy(self) -> list[DataFile]:
        """All marked rows go with the table's past: one may be an earlier version of a row that has a key."""
        return [file for file in self.stored.log.files if file.path in self.files or (file.marks and self.holds_any)]


@dataclass(frozen=True)
class Searched:
    table: Table
    main: Holding
    quarantine: Holding
    # For the keys that were asked for, and the business keys that they led to.
    search: KeySearch
    # The table has, or had, the columns of a key.
    is_judged: bool
    # Those of the keys asked for that a row has.
    matched: set[str]
    # Rows that go only because another row of their business key has the value.
    related_rows: int
    near_misses: int

    @property
    def holds_any(self) -> bool:
        return self.main.holds_any or self.quarantine.holds_any


def search_table(warehouse: Warehouse, table: Table, given: Keys) -> Searched:
    main, quarantine = warehouse.open(table.fqn), warehouse.open(table.fqn + QUARANTINE)
    names = main.column_names(table)
    respelled = _respelled(main, given, names)
    asked = {columns: {*texts, *texts.values()} for columns, texts in respelled.items()}
    files = [file for stored in (main, quarantine) for file in _newest_files(stored)]
    for stored in (main, quarantine):
        require_intact(stored, stored.log.files, stored.state.event_files)
    _refuse_what_cannot_go(main, asked, names)
    logs = (main.log, quarantine.log)
    marked = {f.location.url: marked_positions(f) for log in logs for f in log.files if f.marks}
    search = KeySearch(asked, names, marked)
    direct = found = {file.url: search.look(file) for file in files}
    keys = _with_related_keys(main, search, names, [file for file in files if direct[file.url].rows], files)
    if keys != asked:
        search = KeySearch(keys, names, marked)
        found = {file.url: search.look(file) for file in files}
    holdings = [_holding(stored, search, names, found) for stored in (main, quarantine)]
    if main.erasures.is_unfinished:
        holdings = [replace(each, has_traces=True) if each.stored.log.delta else each for each in holdings]
    has_columns = any(has_key_columns(stored, asked, names) for stored in (main, quarantine))
    matched = {key for file in direct.values() for key in file.keys}
    return Searched(
        table,
        holdings[0],
        holdings[1],
        search,
        is_judged=has_columns or any(holding.holds_any for holding in holdings),
        matched={key for texts in respelled.values() for key, stored in texts.items() if matched & {key, stored}},
        related_rows=sum(found[file.location.url].rows - direct[file.location.url].rows for file in main.log.files),
        near_misses=sum(file.near_misses for url, file in direct.items() if file.rows == found[url].rows),
    )


def has_key_columns(stored: Snapshot, keys: Keys, names: ColumnNames) -> bool:
    among = [field["name"] for field in stored.log.schema["fields"] if isinstance(field["type"], str)]
    return any(any(names.find(columns, among)) for columns in keys)


def has_erased_watermark(stored: Snapshot, keys: Keys, names: ColumnNames) -> bool:
    mark = stored.state.source.get("watermark", {})
    columns = names.of(mark["column"]) if mark else ()
    return any(mark.get(part) in keys.get((name,), ()) for name in columns for part in ("value", "start"))


def _respelled(stored: Snapshot, keys: Keys, names: ColumnNames) -> dict[tuple[str, ...], dict[str, str]]:
    """Each key with the text that it has in this table: `1.50` is `1.5` in a column of numbers, and not in text."""
    fields = stored.log.schema["fields"]
    numbers = [field["name"] for field in fields if str(field["type"]).startswith(("decimal", "double", "float"))]

    def spelled(key: str, are_numbers: Sequence[bool]) -> str:
        parts = zip(key.split(SEPARATOR), are_numbers, strict=False)
        return SEPARATOR.join(shortest_number(part) if is_number else part for part, is_number in parts)

    kinds = {columns: [any(names.find([name], numbers, is_new=True)) for name in columns] for columns in keys}
    return {
        columns: {key: spelled(key, kinds[columns]) if any(kinds[columns]) else key for key in texts}
        for columns, texts in keys.items()
    }


def _newest_files(stored: Snapshot) -> list[Location]:
    events = [stored.state_folder / path for path in stored.state.event_files]
    return [*(file.location for file in stored.log.files), *events]


def _with_related_keys(
    main: Snapshot, search: KeySearch, names: ColumnNames, hit: Sequence[Location], files: Sequence[Location]
) -> Keys:
    """In scd1 and scd2 all rows of a business key are about one thing, so all go if one of them has the value."""
    keys = {columns: set(texts) for columns, texts in search.keys.items()}
    identity = main.state.identity
    if identity.get("strategy") in (Strategy.SCD1, Strategy.SCD2):
        columns = tuple(identity["business_key"])
        related = {key for file in hit for key in search.keys_of_rows(file, columns)}
        keys.setdefault(columns, set()).update(related - {SEPARATOR.join(NULL * len(columns))})
    # A killed erasure may have removed the row that led to a business key, and left its other rows.
    for hashes in main.erasures.hashes_by(names) if main.erasures.is_unfinished else ():
        stored = (key for file in files for key in search.keys_of_rows(file, hashes.columns, of_all=True))
        keys.setdefault(hashes.columns, set()).update(key for key in stored if key in hashes)
    return {columns: texts for columns, texts in keys.items() if texts}


def _holding(stored: Snapshot, search: KeySearch, names: ColumnNames, found: Mapping[str, Found]) -> Holding:
    log, has_columns = stored.log, has_key_columns(stored, search.keys, names)
    files = {file.path: found[file.location.url] for file in log.files}
    events = {path: found[(stored.state_folder / path).url] for path in stored.state.event_files}
    files, events = ({path: file for path, file in each.items() if file.rows} for each in (files, events))
    if files or events or has_erased_watermark(stored, search.keys, names):
        return Holding(stored, files, events, has_traces=True)
    present = purge.data_files(log)
    lost = sorted(purge.columns_of_lost_files(log, present))
    old_events = (file for file in purge.unnamed(stored, stored.state_folder.files()) if ".parquet" in file.path)
    has_traces = (has_columns and bool(lost)) or any(any(names.find(columns, lost)) for columns in search.keys)
    older = [file.location for file in (*purge.unlisted(log, present), *old_events)]
    older = [file for file in older if not is_vector_file(file.name)]
    older += [file.location for file in log.files if file.marks]
    return Holding(stored, {}, {}, has_traces or any(_may_hold(search, file, has_columns) for file in older))


def _may_hold(search: KeySearch, file: Location, table_has_columns: bool) -> bool:
    """A file from before the column was added may hold the rows all the same, as may one that is cut short."""
    try:
        found = search.look(file, marked_too=True)
    except (DamagedFile, pa.ArrowInvalid, FileNotFoundError):
        return table_has_columns
    return bool(found.rows) if found.is_judged else table_has_columns


def _refuse_what_cannot_go(stored: Snapshot, keys: Keys, names: ColumnNames) -> None:
    identity = stored.state.identity
    member_columns = [*identity.get("business_key", []), identity.get("surrogate_key") or ""]
    for columns, texts in keys.items():
        if (day := stored.log.partition_by) and any(names.find(columns, [day], is_new=True)):
            raise UsageError(
                f"{stored.fqn} is partitioned by `{day}`, so its days are in paths and in the state, and can't be "
                "erased. Erase by another column, or leave the table out with --select."
            )
        is_members_column = stored.state.has_unknown_member and any(names.find(columns, member_columns, is_new=True))
        if is_members_column and any(_MEMBERS_VALUES.issuperset(text.split(SEPARATOR)) for text in texts):
            raise UsageError(f"One of the keys is that of the unknown member of {stored.fqn}. Leave it out.")
