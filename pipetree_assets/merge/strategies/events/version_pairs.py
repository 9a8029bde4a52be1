"""`history: dated`: finds the stored version that each wanted one continues, so that it keeps its surrogate key.

Say the extract of 5 March is corrected from blue to green:

    stored             wanted            continues
    red  [1, 5)        red   [1, 5)      red: the same start and values
    blue [5, open)     green [5, 6)      none: it has blue's start, but blue is taken
                       blue  [6, open)   blue: the same values, on some of the same days
"""

from datetime import date

from pyspark.sql import DataFrame

from pipetree_assets.engine.base import union
from pipetree_assets.merge.rows.first_version import beginning_of_time
from pipetree_assets.merge.schema.layout import new, new_values, old, old_values
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join
from pipetree_assets.merge.sql.windows import Window, first_of_each
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.table.schema.row_hash import row_hash

# The columns of a wanted version that hold the validity of the stored one; NULL for a new version.
STORED_AS = {"_valid_from": "stored_from", "_valid_to": "stored_to"}


def paired(stored: StoredRows, versions: DataFrame, wanted: DataFrame, first: date) -> DataFrame:
    """Adds the columns of `STORED_AS` to `wanted`. Both frames hold the versions that reach the run's `first` day."""
    if stored.is_empty:
        return wanted.selectExpr("*", *(f"cast(null as date) as {name}" for name in STORED_AS.values()))
    layout = stored.layout
    keys, untracked = old(layout.keys), layout.keys + layout.named(layout.table.merge.ignore_columns)
    tracked = [field for field in layout.fields if field not in untracked]
    validity = (f"{slot} as {name}" for slot, name in STORED_AS.items())
    olds = stored.work.materialize(
        versions.selectExpr(*keys, *validity, f"{row_hash(old_values(tracked))} as stored_hash")
    )
    news = wanted.selectExpr(*new(layout.keys), "valid_from", "valid_to", f"{row_hash(new_values(tracked))} as hash")
    same_key = same(keys, new(layout.keys))
    overlap = "coalesce(valid_from < stored_to, true) and coalesce(stored_from < valid_to, true)"
    by_start = join(olds, news, f"{same_key} and stored_from = valid_from", "inner")
    by_values = join(olds, news, f"{same_key} and stored_hash = hash", "inner").where(overlap)
    columns = [*keys, *STORED_AS.values(), "valid_from"]
    # A version that is dated from the beginning of time may really have started after the first day.
    is_running = f"(stored_from < date'{first}' and stored_from <> {beginning_of_time(layout)})"
    pairs = union(
        [
            by_start.selectExpr(*columns, f"if(stored_hash = hash or {is_running}, 0, 2) as distance"),
            by_values.selectExpr(*columns, "1 as distance"),
        ]
    )
    # Each stored version takes its nearest wanted one, and then each wanted one its nearest stored one.
    for side in ("stored_from", "valid_from"):
        pairs = first_of_each(pairs, Window([*keys, side], ["distance", "stored_from", "valid_from"]))
    pairs = stored.work.materialize(pairs.selectExpr(*keys, *STORED_AS.values(), "valid_from as wanted_from"))
    return join(pairs, wanted, f"{same_key} and wanted_from = valid_from", "right").drop(*keys, "wanted_from")
