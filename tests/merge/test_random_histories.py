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
