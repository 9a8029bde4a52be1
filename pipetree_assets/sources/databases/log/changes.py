"""Makes one batch of a feed's files and of a copy. `LogChanges` describes it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import takewhile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.base import ParquetFiles, ReadRequest
from pipetree_assets.sources.databases.database import SqlColumn
from pipetree_assets.sources.databases.log.landing import CHANGE, DATA, MOVED, TIME, FileHeader
from pipetree_assets.sources.databases.log.pgoutput import UNCHANGED
from pipetree_assets.sources.databases.log.state import Generated, TableCut
from pipetree_assets.sources.databases.log.values import LoggedValues
from pipetree_assets.sources.staging import stage_pages
from pipetree_assets.storage import Location
from pipetree_assets.table.schema.log_changes import LogChanges

_Key = tuple[str, ...]


@dataclass(frozen=True)
class _FeedFile:
    location: Location
    header: FileHeader
    # The file's own columns, by the names that they have in the source today.
    columns: Mapping[str, SqlColumn]
    # Those among them that the file has only the inputs of.
    generated: Mapping[str, Generated]


class ChangeBatch:
    def __init__(self, request: ReadRequest, values: LoggedValues, cut: TableCut) -> None:
        """The cut has the source's columns as they are today. Earlier changes may have had others."""
        types = cut.columns
        self._request, self._values, self._types, self._generated = request, values, types, cut.generated
        self._today, self._key = values.columns(types), request.key_among(types)
        self._by_table_name = {request.table.name_for(name).lower(): name for name in types}
        # For each key that a row has left or taken: that row's first key, and how many rows had that one before.
        self._lineages: dict[_Key, tuple[_Key, int]] = {}
        self._moves = 0

    def stage(
        self,
        locations: Sequence[Location],
        type_names: Callable[[FileHeader], Mapping[str, str]],
        copy: ParquetFiles | None,
        copied_at: int | None,
        *,
        copy_follows: bool = False,
    ) -> tuple[ParquetFiles, LogChanges]:
        # Changes that were landed under another key can't be merged. A copy follows them.
        listed = (self._open(location, type_names) for location in locations)
        files = list(takewhile(lambda file: {*map(self._name_today, file.header.key)} == {*self._key}, listed))
        clears = [*(file.header.truncated_at for file in files), copied_at]
        unchanged = [name for name in self._types if any(self._has_unchanged(file, name) for file in files)]
        has_lineage = bool(unchanged) and any(file.header.has_moves for file in files)
        first_clear, copy_follows = next(filter(None, clears), None), copy_follows and len(files) == len(locations)
        facts = LogChanges(self._key, first_clear, copied_at, not files, unchanged, has_lineage, copy_follows)
        if copy and not files:
            return ParquetFiles(copy.files, pa.schema([*copy.schema, *LogChanges.FIELDS])), facts
        as_text = [name for name in self._types if not self._has_common_type(name, files)]

        def pages() -> Iterator[pa.RecordBatch]:
            yield self._no_rows(as_text)
            place, next_clears = 0, _next_of_each(clears)
            for file, next_clear in zip(files, next_clears, strict=True):
                for page in self._pages(file, facts, next_clear):
                    places = pa.arange(place, place := place + page.num_rows)
                    yield _with_text(page.append_column(LogChanges.PLACE, places), as_text)
            copied = _pages_of(copy.files if copy else ())
            for page in self._with_lineage(copied, facts) if has_lineage and copy_follows else copied:
                yield _with_text(page, as_text)

        return stage_pages(pages(), self._request.staging, self._request.note), facts

    def _open(self, location: Location, type_names: Callable[[FileHeader], Mapping[str, str]]) -> _FeedFile:
        with _opened(location) as parquet:
            header = FileHeader.of(parquet)
        types = type_names(header) if header.columns else {}
        own = self._values.columns(types) if types else {}
        columns = {today: own[name] for name in own if (today := self._name_today(name))}
        generated = {
            name: how
            for name, how in self._generated.items()
            if types and name not in columns and all(types.get(each) == self._types[each] for each in how.inputs)
        }
        header.unchanged |= {name for name, how in generated.items() if header.unchanged.intersection(how.inputs)}
        return _FeedFile(location, header, columns | {name: self._today[name] for name in generated}, generated)

    def _name_today(self, name: str) -> str | None:
        return self._by_table_name.get(self._request.table.name_for(name).lower())

    def _has_unchanged(self, file: _FeedFile, name: str) -> bool:
        return name in file.columns and file.columns[name].name in file.header.unchanged

    def _has_common_type(self, name: str, files: Sequence[_FeedFile]) -> bool:
        kinds = {self._today[name].type, *(file.columns[name].type for file in files if name in file.columns)}
        try:
            pa.unify_schemas([pa.schema({name: kind}) for kind in kinds], promote_options="permissive")
        except pa.ArrowException:
            return False
        return True

    def _no_rows(self, as_text: Sequence[str]) -> pa.RecordBatch:
        """This page gives the batch today's columns in their order, whichever its rows have."""
        empty = pa.array([], pa.string())
        page = pa.record_batch({name: self._values.typed(empty, column) for name, column in self._today.items()})
        for field in LogChanges.FIELDS:
            page = page.append_column(field, pa.array([], field.type))
        return _with_text(page, as_text)

    def _pages(self, file: _FeedFile, facts: LogChanges, next_clear: int | None) -> Iterator[pa.RecordBatch]:
        self._request.pause(0)
        with _opened(file.location) as parquet:
            rows = parquet.read()
        if next_clear:
            # The transaction that empties the table undoes its own earlier changes.
            rows = rows.filter(pc.field(TIME) != next_clear)
        # A change of key is two rows, which must stay on one page.
        for texts in rows.combine_chunks().to_batches() if rows.num_rows else ():
            page = {}
            for name, column in file.columns.items():
                values = self._computed(name, texts) if name in file.generated else texts[column.name]
                if self._has_unchanged(file, name):
                    is_unchanged = pc.equal(values, UNCHANGED)
                    page[facts.unchanged_flag(name)], values = is_unchanged, pc.if_else(is_unchanged, None, values)
                page[name] = self._values.typed(values, column)
            page[LogChanges.COMMIT], page[LogChanges.IS_DELETE] = texts[TIME], pc.not_equal(texts[CHANGE], DATA)
            page[LogChanges.NEXT_CLEAR] = pa.repeat(pa.scalar(next_clear, pa.int64()), texts.num_rows)
            yield pa.record_batch(page | (self._lineage(texts, file, facts) if facts.has_lineage else {}))

    def _computed(self, name: str, texts: pa.RecordBatch) -> pa.Array:
        """Gives a generated column as the log would have it. It is unchanged where all its inputs are."""
        how, is_due = self._generated[name], pc.equal(texts[CHANGE], DATA)
        result = pa.nulls(texts.num_rows, pa.string())
        if flags := [pc.equal(texts[each], UNCHANGED).fill_null(False) for each in how.inputs]:
            is_unchanged = reduce(pc.and_, flags)
            if reduce(pc.or_, flags).true_count != is_unchanged.true_count:
                raise SourceError(
                    f"Column `{name}` is generated from a long value that an update left out of the log. Leave it out "
                    f"with `columns: {{{self._request.table.name_for(name)}: {{drop: true}}}}`, or give the source "
                    "table REPLICA IDENTITY FULL."
                )
            result, is_due = pc.if_else(is_unchanged, UNCHANGED, result), pc.and_not(is_due, is_unchanged)
        inputs = {each: (self._types[each], texts[each].filter(is_due)) for each in how.inputs}
        values = self._values.computed(how.expression, self._types[name], inputs, is_due.true_count)
        return pc.replace_with_mask(result, is_due, values)

    def _lineage(self, texts: pa.RecordBatch, file: _FeedFile, facts: LogChanges) -> dict[str, pa.Array]:
        """Follows rows through changes of their key, so that an unchanged value is found under the former one."""
        columns, lineages = [file.columns[name] for name in self._key], self._lineages
        keys = zip(*(texts[column.name].to_pylist() for column in columns), strict=True)
        found, moving = [], None
        for key, change in zip(keys, texts[CHANGE].to_pylist(), strict=True):
            if moving:
                lineages[key], moving = moving, None
            found.append(lineages.get(key, (key, 0)))
            if change == MOVED:
                self._moves += 1
                lineages[key], moving = (key, self._moves), found[-1]
        first_keys, generations = zip(*found, strict=True)
        arrays = (pa.array(values, pa.string()) for values in zip(*first_keys, strict=True))
        typed = map(self._values.typed, arrays, columns)
        return dict(zip(facts.lineage, [*typed, pa.array(generations, pa.int64())], strict=True))

    def _with_lineage(self, copied: Iterable[pa.RecordBatch], facts: LogChanges) -> Iterator[pa.RecordBatch]:
        """Gives each row of a copy the lineage at which the changes have left its key."""

        def typed(keys: Iterable[_Key]) -> Iterator[tuple[Any, ...]]:
            columns = zip(zip(*keys, strict=True), self._key, strict=False)
            arrays = (self._values.typed(pa.array(texts, pa.string()), self._today[name]) for texts, name in columns)
            return zip(*(values.to_pylist() for values in arrays), strict=True)

        first_keys = typed(first for first, _ in self._lineages.values())
        moved = zip(typed(self._lineages), first_keys, self._lineages.values(), strict=True)
        lineages = {key: (*first, generation) for key, first, (_, generation) in moved}
        for page in copied:
            keys = zip(*(page[name].to_pylist() for name in self._key), strict=True)
            found = zip(*(lineages.get(key, (*key, 0)) for key in keys), strict=True)
            kinds = [*(page[name].type for name in self._key), pa.int64()]
            for name, values, kind in zip(facts.lineage, found, kinds, strict=False):
                page = page.append_column(name, pa.array(values, kind))
            yield page


def _pages_of(files: Iterable[Location]) -> Iterator[pa.RecordBatch]:
    for location in files:
        with _opened(location) as parquet:
            yield from parquet.iter_batches()


def _next_of_each(clears: Sequence[int | None]) -> list[int | None]:
    """Each file may start with a clear, and a copy comes last. This gives the first one after each file's rows."""
    following: list[int | None] = []
    for clear in reversed(clears[1:]):
        following.append(clear or (following[-1] if following else None))
    return following[::-1]


def _with_text(page: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
    for name in (name for name in names if name in page.schema.names):
        values = page[name]
        if pa.types.is_nested(values.type) or values.type == pa.binary():
            values = pa.array([None if value is None else str(value) for value in values.to_pylist()])
        page = page.set_column(page.schema.names.index(name), name, values.cast(pa.string()))
    return page


@contextmanager
def _opened(file: Location) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        yield pq.ParquetFile(stream)
