"""SQL that compares, hashes and orders values the same way on both engines."""

from collections.abc import Collection, Iterable, Sequence

from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import all_of, any_of
from pipetree_assets.table.schema.conversion import NESTED
from pipetree_assets.table.schema.row_hash import Value, canonical, row_hash


def rows_digest(values: Iterable[Value]) -> str:
    """SQL for an aggregate that depends on the rows but not on their order.

    The engines hash decimals of over 18 digits differently, so a change of engine writes such rows once more.
    """
    return f"cast(sum(cast({row_hash(values)} as decimal(28, 0))) as string)"


def highest_first(values: Iterable[Value]) -> list[str]:
    """Gives one sort key for all values, since the embedded engine takes seconds to plan hundreds."""
    parts = [f"'v{place}', {comparable(value, kind)}" for place, (value, kind) in enumerate(values)]
    return [f"named_struct({', '.join(parts)}) desc nulls last"] if parts else []


def comparable(value: str, data_type: T.DataType) -> str:
    """SQL for a scalar that is equal for equal values, and NULL for NULL."""
    if isinstance(data_type, NESTED):
        return f"if({value} is null, null, {row_hash([(value, data_type)])})"
    return canonical(value, data_type)


def same(left: Sequence[str], right: Sequence[str], instants: Collection[str] = ()) -> str:
    """SQL that is true if two tuples are equal, with NULL equal to NULL.

    A semi or anti join names its timestamps as `instants`: Sail can spill such a join only on their numbers.
    """

    def equal(*pair: str) -> str:
        is_instant = any(slot in instants for slot in pair)
        return " <=> ".join(f"unix_micros({slot})" if is_instant else slot for slot in pair)

    return all_of([equal(one, other) for one, other in zip(left, right, strict=True)])


def lower(left: Sequence[str], right: Sequence[str]) -> str:
    """SQL that is true if the left tuple is the lower one, where NULL is lowest. It is never NULL itself."""
    return any_of(
        [
            f"{same(left[:place], right[:place])} and {other} is not null and coalesce({one} < {other}, true)"
            for place, (one, other) in enumerate(zip(left, right, strict=True))
        ]
    )
