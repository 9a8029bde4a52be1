"""Finds where one table, with its events and its quarantine, holds some keys. Nothing is written here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.errors import UsageError
from pipetree_assets.storage import Location
from pipetree_assets.table.erasing.hashes import Keys, Mask, joined
from pipetree_assets.table.erasing.kept import KeptHolding, kept_versions, search_kept
from pipetree_assets.table.erasing.key_columns import NamesById, column_id
from pipetree_assets.table.erasing.key_search import Found, KeySearch
from pipetree_assets.table.erasing.key_text import NULL, SEPARATOR, as_stored
from pipetree_assets.table.files.damage import require_intact
from pipetree_assets.table.files.parquet_files import DamagedFile
from pipetree_assets.table.log.data_files import DataFile, unlisted
from pipetree_assets.table.log.deleted_rows import deleted_positions
from pipetree_assets.table.log.deletion_vectors import is_vector_file
from pipetree_assets.table.published.keeping import Keepers
from pipetree_assets.table.schema.columns import Columns
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.upkeep import purge
from pipetree_assets.table.warehouse import Warehouse

# What the unknown member has in a key column of numbers, dates or timestamps.
_MEMBERS_VALUES = {"-1", "1900-01-01", "1900-01-01 00:00:00"}
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Holding:
    """What one Delta table holds of the keys."""

    stored: Snapshot
    # The files of its newest version that must change, by their paths in the log and in the state.
    files: Mapping[str, Found]
    events: Mapping[str, Found]
    # Older files, deleted rows, the log's statistics or the watermark hold the keys, or may.
    has_traces: bool
    # The events that open a version. They must go on doing so when a mask has made them repeat the one before.
    pinned: Keys | None = None
    # The earlier versions that must stay readable.
    kept: Sequence[KeptHolding] = ()

    @property
    def rows(self) -> int:
        return sum(found.rows for found in self.files.values())

    @property
    def holds_any(self) -> bool:
        return bool(self.files or self.events or self.has_traces or any(kept.files for kept in self.kept))

    @property
    def to_copy(self) -> list[DataFile]:
        """All deleted rows go with the table's past: one may be an earlier version of a row that has a key."""
        return [
            file
            for file in self.stored.log.files
            if file.path in self.files or (file.deletion_vector and self.holds_any)
        ]

    @property
    def deletion_vector_sizes(self) -> list[int]:
        return [file.deletion_vector.count for file in self.to_copy if file.deletion_vector]


@dataclass(frozen=True)
class Searched:
    main: Holding
    quarantine: Holding
    # It seeks the keys that were given, and the business keys that they led to.
    search: KeySearch
    business_keys: Keys
    # The table has, or had, the columns of a key.
    is_judged: bool
    # Those of the given keys that a row has, as they were given.
    matched: Keys
    # The table's rows that have a key, and those among them that only share a business key with such a row.
    matches: int
    related_rows: int
    near_misses: int

    @property
    def holds_any(self) -> bool:
        return self.main.holds_any or self.quarantine.holds_any


class TableSearch:
    def __init__(self, warehouse: Warehouse, table: Table) -> None:
        self.main = warehouse.open(table)
        self._both = (self.main, warehouse.open_quarantine(self.main))
        self._columns = self.main.columns
        for stored in self._both:
            require_intact(stored, stored.log.files, stored.state.event_files)
        listed = [file for stored in self._both for file in stored.log.files]
        events = [self.main.state_folder / path for path in self.main.state.event_files]
        self._kept = kept_versions(Keepers.of(warehouse), self.main)
        # What a kept version knows of a key, such as an old address, leads to further rows as well.
        kept = (file for version in self._kept for file in version.saved.files)
        self._files = [*{file.location.url: file.location for file in (*kept, *listed)}.values(), *events]
        self._deleted = {file.location.url: deleted_positions(file) for file in listed if file.deletion_vector}

    def by_id(self, keys: Keys) -> Keys:
        """Takes keys by their columns' names."""
        return joined(*({self.ids_of(names): texts} for names, texts in keys.items()))

    def ids_of(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(column_id(self._columns, name) for name in names)

    def has_columns(self, keys: Iterable[tuple[str, ...]]) -> bool:
        return any(has_key_columns(stored, keys, self._columns) for stored in self._both)

    def probe(self, keys: Keys) -> tuple[Keys, int]:
        """Gives the keys that a file of any version has or that were erased before, and counts the near misses."""
        search = KeySearch(keys, self._columns, self._deleted)
        newest = [search.look(file) for file in self._files]
        older = [_look_into_old_file(search, file) for stored in self._both for file in _older_files(stored)]
        unknown = self.main.erasures.unknown(keys, frozenset())
        erased = {ids: texts - unknown.get(ids, set()) for ids, texts in keys.items()}
        return joined(erased, *(found.keys for found in newest + older)), sum(found.near_misses for found in newest)

    def respelled(self, keys: Keys) -> Keys:
        """Adds the text that each key has in this table's types."""
        return {ids: {*texts, *(self._as_stored(ids, key) for key in texts)} for ids, texts in keys.items()}

    def search(self, given: Keys, mask: Mask) -> Searched:
        keys = self.respelled(given)
        self._refuse_what_cannot_go(keys)
        search = KeySearch(keys, self._columns, self._deleted, mask)
        direct = found = {file.url: search.look(file) for file in self._files}
        related = self._business_keys(search, [file for file in self._files if direct[file.url].matches])
        if joined(keys, related) != keys:
            search = KeySearch(joined(keys, related), self._columns, self._deleted, mask)
            found = {file.url: search.look(file) for file in self._files}
        main, quarantine = (self._holding(stored, search, found) for stored in self._both)
        held = joined(*(file.keys for file in direct.values()))
        own_files = [file.location.url for file in self.main.log.files]
        return Searched(
            main,
            quarantine,
            search,
            related,
            is_judged=self.has_columns(keys) or main.holds_any or quarantine.holds_any,
            matched={
                ids: {key for key in given[ids] if texts & {key, self._as_stored(ids, key)}}
                for ids, texts in held.items()
            },
            matches=sum(found[url].matches for url in own_files),
            related_rows=sum(found[url].rows - direct[url].rows for url in own_files),
            near_misses=sum(file.near_misses for url, file in direct.items() if file.matches == found[url].matches),
        )

    def former_values(self, searched: Searched, ids: tuple[str, ...]) -> tuple[set[str], int]:
        """Gives what else the keys' rows have had in these columns, such as an old address.

        A value that another row has too does not tell whose it is. Those are left out, and counted.
        """
        search = searched.search
        values = _values(search, self._files, ids) - search.keys[ids] - {NULL, ""}
        sought = pa.array(list(values), pa.string())
        others = (texts for file in self._files if values for texts in search.values(file, ids, of_others=True))
        shared = {text for texts in others for text in texts.filter(pc.is_in(texts, sought)).to_pylist()}
        return values - shared, len(shared)

    def _as_stored(self, ids: tuple[str, ...], key: str) -> str:
        types = [column.type_name if (column := self._columns.by_id(each)) else "" for each in ids]
        return as_stored(key, types)

    def _business_keys(self, search: KeySearch, hit: Sequence[Location]) -> Keys:
        """In scd1 and scd2 all rows of a business key are about one thing, so all count if one has the value."""
        identity, erasures = self.main.state.identity, self.main.erasures
        if identity.get("strategy") not in (Strategy.SCD1, Strategy.SCD2):
            return {}
        ids = self.ids_of(identity["business_key"])
        keys = _values(search, hit, ids) - {SEPARATOR.join(NULL * len(ids))}
        # A killed erasure may have removed the row that led to a business key, and left its other rows.
        if erasures.is_unfinished:
            known = [hashes for hashes in erasures.hashes if hashes.column_ids == ids and hashes.covers(search.mask)]
            others = (texts.to_pylist() for file in self._files for texts in search.values(file, ids, of_others=True))
            keys.update(key for texts in others for key in texts if any(key in hashes for hashes in known))
        return joined({ids: keys})

    def _holding(self, stored: Snapshot, search: KeySearch, found: Mapping[str, Found]) -> Holding:
        files = {file.path: found[file.location.url] for file in stored.log.files}
        events = {path: found[(stored.state_folder / path).url] for path in stored.state.event_files}
        files = {path: file for path, file in files.items() if file.rows}
        pinned = self._opening_events(search) if search.mask and files and events else None
        events = {path: file for path, file in events.items() if file.rows or (pinned and file.matches)}
        kept = [search_kept(stored, version, search, found) for version in self._kept if stored is self.main]
        holding = Holding(stored, files, events, stored.exists and self.main.erasures.is_unfinished, pinned, kept)
        if holding.holds_any or search.mask == frozenset():
            return holding
        return replace(holding, has_traces=has_erased_watermark(stored, search) or self._had_keys(stored, search))

    def _opening_events(self, search: KeySearch) -> Keys | None:
        """A version has the sequence of the event that opened it, or starts on that event's day."""
        identity, files = self.main.state.identity, [file.location for file in self.main.log.files]
        if identity["strategy"] != Strategy.SCD2:
            return None
        if identity["history"] == "sequence":
            ids = self.ids_of([*identity["business_key"], *identity["sequence_by"]])
            return {ids: _values(search, files, ids)}
        starts = _values(search, files, self.ids_of([*identity["business_key"], "_valid_from"]))
        parts = (start.rpartition(SEPARATOR) for start in starts)
        days = {f"{key}{SEPARATOR}{(date.fromisoformat(day) - _EPOCH).days}" for key, _, day in parts if day != NULL}
        return {self.ids_of([*identity["business_key"], "_updated_at"]): days}

    def _had_keys(self, stored: Snapshot, search: KeySearch) -> bool:
        has_columns = has_key_columns(stored, search.keys, self._columns)
        if lost := sorted(purge.columns_of_lost_files(stored.log, purge.data_files(stored.log))):
            names = NamesById.of_file(self._columns, lost)
            if has_columns or any(any(names.of_key(ids)) for ids in search.keys):
                return True
        # A file from before the column was added may hold the rows all the same, as may one that is cut short.
        older = (_look_into_old_file(search, file) for file in _older_files(stored))
        return any(found.rows if found.is_judged else has_columns for found in older)

    def _refuse_what_cannot_go(self, keys: Keys) -> None:
        stored, identity = self.main, self.main.state.identity
        if (day := stored.partition_by) and self.ids_of([day]) in keys:
            raise UsageError(
                f"{stored.fqn} is partitioned by `{day}`, so its days are in paths and in the state, and can't be "
                "erased. Erase by another column, or leave the table out with --select."
            )
        members = {*self.ids_of(filter(None, [*identity.get("business_key", []), identity.get("surrogate_key")]))}
        texts = (text for ids in keys if members.issuperset(ids) for text in keys[ids])
        if stored.state.has_unknown_member and any(_MEMBERS_VALUES.issuperset(text.split(SEPARATOR)) for text in texts):
            raise UsageError(f"One of the keys is that of the unknown member of {stored.fqn}. Leave it out.")


def has_key_columns(stored: Snapshot, keys: Iterable[tuple[str, ...]], columns: Columns) -> bool:
    """`columns` are the table's own or, for a quarantine table, its owner's."""
    names = NamesById.of_batch(columns, [column.name for column in stored.columns if isinstance(column.type, str)])
    return any(any(names.of_key(ids)) for ids in keys)


def has_erased_watermark(stored: Snapshot, search: KeySearch) -> bool:
    if search.mask is not None or not (mark := stored.state.source.get("watermark")):
        return False
    texts = search.keys.get((column_id(stored.columns, mark["column"]),), ())
    return any(mark.get(part) in texts for part in ("value", "start"))


def _values(search: KeySearch, files: Sequence[Location], ids: tuple[str, ...]) -> set[str]:
    return {text for file in files for texts in search.values(file, ids) for text in texts.to_pylist()}


def _older_files(stored: Snapshot) -> list[Location]:
    """Gives the files that have rows which are not in the newest version."""
    log = stored.log
    events = (file for file in purge.unnamed(stored, stored.state_folder.files()) if ".parquet" in file.path)
    older = [file.location for file in (*unlisted(purge.data_files(log), log.files), *events)]
    return [file for file in older if not is_vector_file(file.name)] + [
        f.location for f in log.files if f.deletion_vector
    ]


def _look_into_old_file(search: KeySearch, file: Location) -> Found:
    try:
        return search.look(file, deleted_too=True)
    except (DamagedFile, pa.ArrowInvalid, FileNotFoundError):
        return Found()
