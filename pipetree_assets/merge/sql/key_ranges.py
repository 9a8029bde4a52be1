"""Parts a join by ranges of its key, where the stored side would not fit in memory.

The engine could spill it instead, but only after a try that has failed at the limit, and by sorting both sides.
"""

from itertools import pairwise

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.table.writing.clustering import Clustering

_SAMPLED_PER_RANGE = 1000
# A batch that is not in key order is read whole for each range, so past this many, sorting is quicker.
_MOST_RANGES = 16


def in_key_ranges(stored: StoredRows, live: DataFrame, incoming: DataFrame) -> list[tuple[DataFrame, DataFrame]]:
    """Takes stored rows with the key's `old` slots, and a batch's with its `new` ones."""
    keys, count = stored.layout.keys, stored.scan.open_versions().known_rows
    ranges = -(-count // stored.work.engine.keys_at_once(len(keys)))
    if not 1 < ranges <= _MOST_RANGES:
        return [(live, incoming)]
    theirs = Clustering(tuple(T.StructField(key.old, key.type) for key in keys))
    ours = Clustering(tuple(T.StructField(key.new, key.type) for key in keys))
    sample = theirs.sample(live, min(_SAMPLED_PER_RANGE * ranges / count, 1))
    starts = sorted({sample[len(sample) * place // ranges] for place in range(1, ranges) if sample})

    def parts(rows: DataFrame, order: Clustering) -> list[DataFrame]:
        before = [F.lit(False), *map(order.is_before, starts), F.lit(True)]
        return [rows.where(~lower & upper) for lower, upper in pairwise(before)]

    return list(zip(parts(live, theirs), parts(incoming, ours), strict=True))
