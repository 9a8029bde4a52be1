"""`history: dated`: which day each row is from, and what each day's files hold."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

import pyarrow as pa

from pipetree_assets.partitions.days import DAY_COLUMN, day_number
from pipetree_assets.sources.base import DayFiles
from pipetree_assets.sources.files.chunks import Chunk
from pipetree_assets.sources.files.listing import ListedFile

# Files that are read in place cost each query some planning for every day. For fewer rows a day, staging is quicker.
_ROWS_WORTH_PLANNING = 10_000


class DatedFiles:
    def __init__(self, files: Sequence[ListedFile], rows: Iterable[int] = ()) -> None:
        """`rows` has each file's, if they are known without reading it."""
        self._files = files
        self._rows = Counter(dict(enumerate(rows)))

    @property
    def are_large(self) -> bool:
        return self._rows.total() >= _ROWS_WORTH_PLANNING * len({match.day for match in self._files})

    def added_to(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """The chunks of one reading of all the files, with `DAY_COLUMN`."""
        self._rows.clear()
        for chunk in chunks:
            numbers = [pa.array([], pa.int64())]
            for place, rows in chunk.origins:
                self._rows[place] += rows
                numbers.append(pa.repeat(day_number(self._files[place].day or date.min), rows))
            yield replace(chunk, columns={**chunk.columns, DAY_COLUMN: pa.concat_arrays(numbers)})

    def days(self, columns: Mapping[int, set[str]], *, in_place: bool) -> dict[date, DayFiles]:
        """After the reading. `columns` has each file's, by its place in the listing."""
        places = defaultdict(list)
        for place, match in enumerate(self._files):
            places[match.day or date.min].append(place)
        return {
            day: DayFiles(
                sum(self._rows[place] for place in its),
                frozenset(name.lower() for p in its for name in (*columns.get(p, ()), *self._files[p].columns)),
                [self._files[place].file.location for place in its] if in_place else None,
            )
            for day, its in sorted(places.items())
        }
