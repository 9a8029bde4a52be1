"""Makes an incremental read of a server converge: a row that commits late, below the watermark, still comes.

Waiting. Transaction A takes the id 7 and stays open, while B commits 8. The read sees 8, and that A is open. It stores
8 as the watermark's `value`, A in `waits_for`, and the former one as `start`. Reads start there until A has ended.

Counting. Not every server shows its transactions, and a row may be dated back. So a read also stores how many rows lie
below the next one's start. If the next read finds more there, it reads everything.
"""

from collections.abc import Iterable
from typing import Any, Protocol

import pyarrow as pa

from pipetree_assets.sources.incremental import Value, Watermark


class IncrementalCursor(Protocol):
    """A source's incremental column. Each answer is as of the moment of asking. A bound of None is no bound."""

    def highest(self, since: Value | None, below: Value | None) -> Iterable[pa.Array]: ...

    def count(self, since: Value | None, below: Value) -> int: ...

    def open_transactions(self) -> set[str]: ...


def memory_before_rows(watermark: Watermark, cursor: IncrementalCursor, *, counts: bool = True) -> dict[str, Any]:
    """Returns what to commit with the rows, which must be read afterwards. It may lower `watermark.since`.

    The order matters. A transaction with a value below the highest one has either ended when the open ones are listed,
    and is among the rows, or it is in the list.
    """
    stored = watermark.stored
    since = watermark.less_overlap(watermark.start)
    # Whoever sets an overlap says how late a row can be, and spares the count.
    counts = counts and watermark.overlap is None
    rows_below = cursor.count(None, since) if counts and since is not None else 0
    if watermark.since is not None and (late := rows_below - stored.get("rows_below", rows_below)) > 0:
        watermark.read_all(f"{late} row(s) had arrived below the watermark")

    highest = watermark.advanced(lambda below: cursor.highest(since, below))
    is_open = cursor.open_transactions()
    more: dict[str, Any] = {}
    if still_open := is_open.intersection(stored.get("waits_for", ())):
        watermark.note(f"The watermark waits for {len(still_open)} transaction(s) that the last run found open too.")
        highest, start = watermark.highest, watermark.start
        more = {"start": stored["start"], "waits_for": sorted(still_open)}
    elif is_open and highest != watermark.highest:
        start, more = watermark.highest, {"start": stored.get("value"), "waits_for": sorted(is_open)}
    else:
        start = highest
    if counts and (next_since := watermark.less_overlap(start)) is not None:
        more["rows_below"] = rows_below + (cursor.count(since, next_since) if next_since != since else 0)
    return watermark.memory(highest, **more)
