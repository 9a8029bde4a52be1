"""What scd1 and scd2 share when history follows the order of arrival: the comparison of batch and table."""

from pipetree_assets.merge.change_set import ChangeSet, Counts, MissingKeys, NewRows, Patch
from pipetree_assets.merge.preparing.duplicates import null_sequence_refusal
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.rows.unknown_member import is_stored_member
from pipetree_assets.merge.schema.layout import Layout, new, new_values, old, old_values
from pipetree_assets.merge.sql.compare import lower, same
from pipetree_assets.merge.sql.frames import join
from pipetree_assets.merge.sql.key_ranges import in_key_ranges
from pipetree_assets.merge.sql.work_columns import ACTION, IS_DATA, IS_DELETE, IS_STORED, KIND
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.decisions import LATE_DELETE, UNORDERED, Decisions
from pipetree_assets.table.schema.row_hash import row_hash

# So many keys fit a broadcast join on Spark.
_FEW_KEYS = 100_000
# Hashing so many stored rows costs less than planning a join that would spare it.
_FEW_STORED = 20_000

# A hash of a batch row's tracked columns, which stays with the decisions.
NEW_TRACKED = "new_tracked"
# SQL about one key's pair of batch row and live row, from which a strategy writes its action.
NOT_IN_BATCH = f"{KIND} is null"
NOT_IN_TABLE = f"{IS_STORED} is null"
TRACKED_DIFFER = f"{NEW_TRACKED} <> old_tracked"
IGNORED_DIFFER = "new_ignored <> old_ignored"


def is_late(layout: Layout) -> str:
    """SQL that is true for a pair whose batch row comes before the live row in sequence."""
    return lower(new(layout.sequence), old(layout.sequence))


def rows_to_compare(stored: StoredRows, batch: Prepared) -> StoredRows:
    """Narrows the stored rows to the batch's keys. A snapshot needs them all, to find the keys that it lacks."""
    if not stored.target.table.merge.snapshot:
        return stored.of_keys(batch.frame)
    return stored.of_slices(batch.slices) if batch.slices else stored


def compare_with_live_rows(stored: StoredRows, batch: Prepared, action: str) -> Decisions:
    """Pairs each batch row with its key's live row. `action` is SQL about a pair, and sees `_is_deleted` too."""
    target, layout = stored.target, stored.layout
    options, has_versions = target.table.merge, target.table.strategy.keeps_versions
    # Only keys and hashes of the table go into the join, which has to hold one side in memory.
    hashed = {"tracked": layout.tracked, "ignored": layout.ignored}
    plain = [*dict.fromkeys(old(layout.keys + layout.sequence)), "_is_deleted"]
    hashes = [f"{row_hash(old_values(fields))} as old_{name}" for name, fields in hashed.items() if fields]
    is_pair = same(old(layout.keys), new(layout.keys), layout.instants)
    live = stored.rows(only_current=has_versions).where(f"not {is_stored_member(stored)}")
    is_small = 0 < stored.count() <= _FEW_STORED
    if options.snapshot and batch.slices:
        live = batch.slices.among(live, old(layout.named(batch.slices.names)))
    elif not (options.snapshot or stored.has_picked_rows) and batch.rows <= _FEW_KEYS and not is_small:
        # Hashing is a third of the comparison, and only the batch's keys need it.
        live = join(live, batch.frame.select(*new(layout.keys)), is_pair, "left_semi")
    live = live.selectExpr(*plain, *hashes, f"true as {IS_STORED}")
    incoming = batch.frame.selectExpr(
        KIND,
        *new(layout.written),
        *(f"{row_hash(new_values(fields))} as new_{name}" for name, fields in hashed.items()),
        *(f"{row_hash([])} as old_{name}" for name, fields in hashed.items() if not fields),
    )
    if "->" in row_hash(new_values(layout.written)):
        # Where no row is live, the embedded engine moves the filter onto these hashes, and fails on a lambda in it.
        incoming = stored.work.materialize(incoming)
    finds_missing = options.snapshot and options.delete_mode != "ignore"
    values = [f"if({NOT_IN_BATCH}, {f.old}, {f.new}) as {f.new}" if f in layout.keys else f.new for f in layout.written]
    is_large = batch.rows > stored.work.engine.keys_at_once(len(layout.keys))
    may_not_fit = is_large or (options.snapshot and not batch.slices)
    would_change = f"({IS_DATA} or ({IS_DELETE} and not _is_deleted))"
    action, decided = unless_unordered(layout, f"{has_sequence(layout)} and {would_change}", action), []
    for sides in in_key_ranges(stored, live, incoming) if may_not_fit else [(live, incoming)]:
        pairs = join(*sides, is_pair, "full" if finds_missing else "right")
        decided.append(pairs.selectExpr(f"{action} as {ACTION}", IS_STORED, NEW_TRACKED, *values))
    return refusing_unordered(layout, Decisions.materialize(stored.work, *decided))


def unless_unordered(layout: Layout, condition: str, action: str) -> str:
    """Wraps the SQL `action` so that a row without a sequence is refused where `condition` is true.

    Such a row would count as late, though it may be the newest.
    """
    if not layout.sequence or layout.table.merge.on_null_sequence == "lowest":
        return action
    return f"if({layout.has_no_sequence} and {condition}, '{UNORDERED}', {action})"


def refusing_unordered(layout: Layout, decisions: Decisions) -> Decisions:
    if count := decisions.count(UNORDERED):
        raise null_sequence_refusal(layout, decisions.rows(UNORDERED), count)
    return decisions


def has_sequence(layout: Layout) -> str:
    """SQL that is true for a stored row that has a sequence."""
    return f"{layout.sequence[0].old} is not null" if layout.sequence else "false"


def change_set(layout: Layout, decided: Decisions, inserts: tuple[NewRows, ...], patch: Patch) -> ChangeSet:
    """Adds to the rows what the decisions say to the user and to the guard."""
    late, missing = decided.count(LATE_DELETE), decided.count("missing")
    return ChangeSet(
        Counts(
            sum(rows.count for rows in inserts), decided.count("update", "touch"), decided.count("delete", "missing")
        ),
        inserts,
        patch,
        missing=MissingKeys(decided.rows("missing").select(*new(layout.keys)), missing) if missing else None,
        notes=(f"{late} delete row(s) ignored: their sequence is lower than that of their key's stored row",)
        * bool(late),
    )
