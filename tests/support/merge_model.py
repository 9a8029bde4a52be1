"""The merge rules in plain Python, as docs/merge.md, schema.md and history.md state them.

Rows are dicts by lower-case column name. Times and execution ids are the numbers of the runs. A delete row has `op` D.
"""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, date, datetime

import pyarrow as pa

# The types that a column may change between, narrowest first. Text stands apart.
NUMBERS = [pa.int32(), pa.int64(), pa.float64()]


class Refusal(Exception):
    """The name of the error, and the words that its message must hold."""


@dataclass
class Outcome:
    counts: Counter = field(default_factory=Counter)
    drifted: set = field(default_factory=set)
    reshaped: bool = False
    emptied: bool = False
    learned: bool = False


def rank(value):
    """Equal for values that are the same; NULL is lowest and NaN highest."""
    if value is None:
        return (0,)
    if isinstance(value, dict):
        return (1, tuple((name, rank(inner)) for name, inner in sorted(value.items())))
    if isinstance(value, list):
        is_map = all(isinstance(item, tuple) for item in value)
        return (1, tuple(sorted(map(rank, value)) if is_map else map(rank, value)))
    if isinstance(value, tuple):
        return (1, tuple(map(rank, value)))
    return (2,) if value != value else (1, value)


def ranks(row, columns):
    return tuple(rank(row.get(column)) for column in columns)


def convert(value, kind, column):
    """The same value in another type."""
    if value is None or kind not in [*NUMBERS, pa.string()]:
        return value
    try:
        converted = {pa.string(): _text, pa.float64(): float}.get(kind, int)(value)
    except (ValueError, OverflowError):
        raise Refusal("SchemaError", column) from None
    is_kept = str in (type(value), type(converted)) or rank(converted) == rank(value)
    if not is_kept or (kind == pa.int32() and converted >= 2**31):
        raise Refusal("SchemaError", column)
    return converted


def _text(value):
    return "NaN" if value != value else str(value)


def member_key(kind):
    if pa.types.is_timestamp(kind):
        return datetime(1900, 1, 1, tzinfo=UTC)
    return {pa.string(): None, pa.date32(): date(1900, 1, 1)}.get(kind, -1)


class ModelTable:
    def __init__(self, declaration):
        self.declaration = declaration
        self.strategy = declaration["strategy"]
        self.options = declaration.get("merge", {})
        self.key = [name.lower() for name in declaration.get("business_key", [])]
        self.sequence = [name.lower() for name in self.options.get("sequence_by", [])]
        self.ignored = {name.lower() for name in self.options.get("ignore_columns", [])}
        self.delete_mode = self.options.get("delete_mode", "soft")
        self.has_member = declaration.get("unknown_member", False)
        self.by_events = self.options.get("history") == "sequence"
        # With `_inserted_at`, it tells the rows of scd1 and scd2 apart.
        self.identity = self.key + (self.sequence if self.by_events and self.strategy == "scd2" else [])
        # Without the unknown member. A key's versions are in their order.
        self.rows, self.events, self.content = [], [], None
        # The identities of the events that opened a version when their key was masked, and so always will.
        self.pinned = set()
        self.types, self.spelling, self.filled = {}, {}, set()

    def after(self, batch, now, init=False):
        """The table after a run, and what the run reports."""
        table = ModelTable(self.declaration) if init else deepcopy(self)
        table.now, table.outcome = now, Outcome()
        table._apply(batch)
        table.outcome.counts["rows_deleted"] += len(self.rows) if init else 0
        return table

    def member(self):
        row = dict.fromkeys(self.types) | {name: member_key(self.types[name]) for name in self.key}
        return row | {"_is_deleted": False, "_source_system": None}

    def _apply(self, batch):
        types = {column.name.lower(): column.type for column in batch.schema}
        rows = batch.rename_columns(list(types)).to_pylist()
        before = self._schema()
        added = self._reconcile(types, dict(zip(types, batch.column_names, strict=True)), rows)
        self.outcome.reshaped = before != self._schema()
        self.columns = [name for name in types if name in self.types]
        rows = [{name: convert(row[name], self.types[name], name) for name in self.columns} for row in rows]
        rows = self._prepare(rows)
        self.tracked = [name for name in self.columns if name not in {*self.key, *self.ignored, *added}]
        if self.strategy == "replace":
            self._replace(rows)
        elif self.strategy == "append":
            self.rows += map(self._new, rows)
        elif self.by_events:
            self._replay(rows)
        else:
            missing = self._missing(rows) if self.options.get("snapshot") else []
            for row in rows:
                (self._scd1 if self.strategy == "scd1" else self._scd2)(row)
            for stored in missing:
                self._delete(stored)
            self.outcome.counts["snapshot_deleted"] = len(missing)
        self.filled |= {name for row in self.rows + self.events for name in self.types if row.get(name) is not None}

    def _schema(self):
        return [(self.spelling[name], kind) for name, kind in self.types.items()]

    def _is_delete(self, row):
        return "delete_when" in self.options and row.get("op") == "D"

    def _prepare(self, rows):
        keyed = self.strategy in ("scd1", "scd2")
        kept = rows
        if self.has_member:
            own = tuple(rank(member_key(self.types[name])) for name in self.key)
            kept = [row for row in rows if rank(None) not in ranks(row, self.key) and ranks(row, self.key) != own]
        elif keyed:
            kept = [row for row in rows if any(row[name] is not None for name in self.key)]
        self.outcome.counts["null_keys_dropped"] = len(rows) - len(kept)
        if not keyed:
            return kept
        kept = [row for row in kept if self.delete_mode != "ignore" or not self._is_delete(row)]
        if self.by_events and any(row[self.sequence[0]] is None for row in kept):
            raise Refusal("BatchError", self.sequence[0])
        winners = self._winners(kept)
        self.outcome.counts["duplicates_dropped"] = len(kept) - len(winners)
        return winners

    def _winners(self, rows):
        """In the order of their sequences."""
        group = self.key + self.sequence if self.by_events else self.key
        names = sorted({name for row in rows for name in row})
        rows = sorted(rows, key=lambda row: (ranks(row, self.sequence), self._is_delete(row), ranks(row, names)))
        winners = {(ranks(row, group), self.by_events and self._is_delete(row)): row for row in rows}
        return sorted(winners.values(), key=lambda row: (ranks(row, self.sequence), self._is_delete(row)))

    def _reconcile(self, types, spelling, rows):
        """Settles the table's columns, and gives the new ones."""
        policy = self.declaration.get("schema_policy", "evolve")
        typed = {name: self.types.get(name, pa.string()) if kind == pa.null() else kind for name, kind in types.items()}
        if not self.types:
            self.types, self.spelling = typed, spelling
            return set()
        for name in types.keys() & self.types.keys() - self.filled:
            if any(row[name] is not None for row in rows):
                self.types[name] = types[name]
        added = types.keys() - self.types.keys()
        retyped = {name for name in types.keys() & self.filled if not _fits(types[name], self.types[name])}
        self.outcome.drifted = added | retyped | self.types.keys() - types.keys()
        if policy == "fail" and self.outcome.drifted:
            raise Refusal("SchemaError", *self.outcome.drifted)
        if policy != "evolve":
            return set()
        if self.strategy == "replace":
            self.outcome.drifted |= {name for name in typed.keys() & self.filled if typed[name] != self.types[name]}
            self.types, self.spelling, self.filled = typed, spelling, self.filled & typed.keys()
            return added
        self.spelling = spelling | self.spelling
        for name in retyped:
            if types[name] in NUMBERS and _fits(self.types[name], types[name]):
                self.types[name] = types[name]
        self.types |= {name: kind for name, kind in typed.items() if name in added}
        return added

    def _stamp(self, stored, **changes):
        stored |= {"_updated_at": self.now, "_execution_id": self.now, "_source_system": self.now, **changes}
        return stored

    def _new(self, row, **history):
        self.outcome.counts["rows_inserted"] += 1
        return self._stamp(dict(row), _inserted_at=self.now, _is_deleted=False, **history)

    def _differs(self, row, stored, columns):
        return ranks(row, columns) != ranks(stored, columns)

    def _of_key(self, row, among):
        return [other for other in among if not self._differs(row, other, self.key)]

    def _replace(self, rows):
        columns = sorted(self.columns)
        before, self.content = self.content, Counter((*columns, ranks(row, columns)) for row in rows)
        if before != self.content or self.outcome.reshaped:
            self.outcome.emptied = bool(self.rows and not rows)
            self.outcome.counts["rows_deleted"] = len(self.rows)
            self.rows = [self._new(row) for row in rows]

    def _missing(self, rows):
        if not rows and not self.options.get("snapshot_allow_empty"):
            raise Refusal("SnapshotGuardError", "snapshot_allow_empty")
        if self.delete_mode == "ignore":
            return []
        active = [row for row in self.rows if row.get("_is_current", not row["_is_deleted"])]
        missing = [row for row in active if not self._of_key(row, rows)]
        if missing and len(missing) / len(active) > self.options.get("snapshot_max_missing_ratio", 0.5):
            raise Refusal("SnapshotGuardError", "snapshot_max_missing_ratio", str(len(missing)), str(len(active)))
        return missing

    def _delete(self, stored, **values):
        self.outcome.counts["rows_deleted"] += 1
        if self.strategy == "scd2":
            self._stamp(stored, _is_deleted=True, _is_current=False, _valid_to=self.now)
        elif self.delete_mode == "soft":
            self._stamp(stored, _is_deleted=True, **values)
        else:
            self.rows = [row for row in self.rows if row is not stored]

    def _update(self, stored, row):
        self.outcome.counts["rows_updated"] += self._differs(row, stored, self.columns)
        stored |= row

    def _scd1(self, row):
        stored = next(iter(self._of_key(row, self.rows)), None)
        if stored is None:
            if not self._is_delete(row):
                self.rows.append(self._new(row))
        elif ranks(row, self.sequence) < ranks(stored, self.sequence):
            return
        elif self._is_delete(row):
            if not stored["_is_deleted"]:
                self._delete(stored, **{name: row[name] for name in self.sequence})
        elif stored["_is_deleted"] or self._differs(row, stored, self.tracked):
            self.outcome.counts["rows_updated"] += 1
            self._stamp(stored, **row, _is_deleted=False)
        else:
            self._update(stored, row)

    def _scd2(self, row):
        versions = self._of_key(row, self.rows)
        current = versions[-1] if versions and versions[-1]["_is_current"] else None
        if versions and ranks(row, self.sequence) < ranks(versions[-1], self.sequence):
            if not self._is_delete(row):
                self._insert_late(row, versions)
        elif self._is_delete(row):
            if current:
                self._delete(current)
        elif current and not self._differs(row, current, self.tracked):
            self._update(current, row)
        else:
            if current:
                self.outcome.counts["rows_updated"] += 1
                self._stamp(current, _is_current=False, _valid_to=self.now)
            self.rows.append(self._new(row, _valid_from=self.now, _valid_to=None, _is_current=True))

    def _insert_late(self, row, versions):
        earlier = [version for version in versions if ranks(version, self.sequence) <= ranks(row, self.sequence)]
        if earlier and not earlier[-1]["_is_deleted"] and not self._differs(row, earlier[-1], self.tracked):
            return
        following = versions[len(earlier)]
        place = next(place for place, stored in enumerate(self.rows) if stored is following)
        time = following["_valid_from"]
        self.rows.insert(place, self._new(row, _valid_from=time, _valid_to=time, _is_current=False))

    def _replay(self, rows):
        """One sorted pass over all events. `valid_from`, if given, is the name of a column."""
        known = self.events
        self.events = self._winners(rows + known)
        self.outcome.learned = any(all(event is not other for other in known) for event in self.events)
        keys = {ranks(event, self.key): event for event in self.events}
        walk = self._last_state if self.strategy == "scd1" else self._versions
        wanted = [row for event in keys.values() for row in walk(self._of_key(event, self.events))]
        before = {ranks(row, self.identity): row for row in self.rows}
        self.rows = [self._become(before.pop(ranks(row, self.identity), None), row) for row in wanted]
        self.outcome.counts["rows_deleted"] += len(before)

    def _become(self, stored, row):
        if stored is None:
            return self._new(row) | row
        row = dict.fromkeys(self.types) | row
        if self._differs(row, stored, row):
            deletes = row["_is_deleted"] and not stored["_is_deleted"]
            self.outcome.counts["rows_deleted" if deletes else "rows_updated"] += 1
        if self._differs(row, stored, row.keys() - self.ignored):
            self._stamp(stored)
        return stored | row

    def _last_state(self, events):
        row = {}
        for event in events:
            if not self._is_delete(event):
                row |= event | {"_is_deleted": False}
            elif self.delete_mode == "hard":
                row = {}
            elif row:
                row |= {name: event[name] for name in self.sequence} | {"_is_deleted": True}
        return [row] if row else []

    def _versions(self, events):
        """An event lacks the columns that its batch lacked, so a column is compared with its last known value."""
        tracked = self.types.keys() - {*self.key, *self.sequence, *self.ignored}
        versions, known, current, time = [], {}, None, None
        for event in events:
            time = max(time, event[self.options.get("valid_from", self.sequence[0]).lower()], key=rank)
            deletes = self._is_delete(event)
            opens = self._differs(event, known, tracked & event.keys() & known.keys())
            if current and (deletes or opens or ranks(event, self.identity) in self.pinned):
                current |= {"_valid_to": time, "_is_current": False, "_is_deleted": deletes}
                current = None
            if deletes:
                continue
            known |= event
            if current:
                current |= {name: value for name, value in event.items() if name not in self.sequence}
            else:
                current = event | {"_valid_from": time, "_valid_to": None, "_is_current": True, "_is_deleted": False}
                versions.append(current)
        return versions


def _fits(narrow, wide):
    if narrow in NUMBERS and wide in NUMBERS:
        return NUMBERS.index(narrow) <= NUMBERS.index(wide)
    return narrow in (wide, pa.null())
