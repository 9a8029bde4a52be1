import pytest

from tests.changes import test_import
from tests.support.merge_property import check_random_histories

pytestmark = [pytest.mark.spark, pytest.mark.usefixtures("spark")]


def test_a_dbt_snapshot_is_carried_on(project):
    test_import.test_a_dbt_snapshot_is_carried_on(project)


def test_migrated_tables_follow_the_model(project):
    seen = check_random_histories(project, [78], runs=4, init_at=None, with_changes=True)

    assert seen["change_type"] and seen["rename_column"] and seen["drop_column"], seen
