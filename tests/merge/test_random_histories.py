import pyarrow as pa
import pytest

from tests.support.merge_property import COUNTS, check_random_histories
from tests.support.random_changes import KINDS

FILES = ["several_files", "marked", "compacted"]


def test_random_tables_follow_the_model(project):
    seen = check_random_histories(project, range(16))

    assert all(seen[name] for name in [*COUNTS, "drift", "no_commit", "SchemaError", "SnapshotGuardError"]), seen
    assert all(seen[name] for name in FILES), seen


def test_events_in_any_order_and_split_give_the_table_of_one_sorted_pass(project):
    seen = check_random_histories(project, range(8), "sequence", runs=5, init_at=None)

    assert all(seen[name] for name in ["rows_inserted", "rows_updated", "rows_deleted", "drift", "no_commit"]), seen
    assert all(seen[name] for name in FILES), seen


@pytest.mark.long
def test_tables_that_are_renamed_migrated_imported_and_erased_follow_the_model(project):
    seen = check_random_histories(project, range(20, 26), runs=5, init_at=None, with_changes=True)
    seen += check_random_histories(project, range(34, 36), "sequence", runs=4, init_at=None, with_changes=True)

    assert all(seen[name] for name in [*KINDS, "child"]), seen


def test_a_snapshot_with_a_map_meets_a_table_whose_keys_are_all_deleted(project):
    """The long form found this. The embedded engine drops the empty side of the join."""
    merge = {"snapshot": True, "snapshot_max_missing_ratio": 1, "snapshot_allow_empty": True}
    project.tables(thing={"strategy": "scd2", "business_key": ["id"], "merge": merge})
    rows = pa.table({"id": [1, 2], "m": pa.array([[], [("a", 1)]], pa.map_(pa.string(), pa.int32()))})
    for batch in (rows, rows.slice(0, 0), rows):
        project.write("data/thing.parquet", batch)
        project.build()

    assert project.rows("lake.thing", "id", "_is_current") == [(1, False), (1, True), (2, False), (2, True)]
