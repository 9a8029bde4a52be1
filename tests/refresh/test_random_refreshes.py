import pytest

from tests.support.refresh_property import STEPS, check_random_refreshes


@pytest.mark.long
def test_random_queries_over_random_histories_equal_a_full_computation(project, no_java, monkeypatch):
    # Every write that rewrites a file of a plain parent then has a change record.
    monkeypatch.setattr("pipetree_assets.table.writing.change_record._FEWEST_REWRITTEN", 0)
    monkeypatch.setattr("pipetree_assets.table.writing.change_record._REWRITTEN_PER_CHANGE", 0)
    seen = check_random_refreshes(project, seed=1)

    assert seen["incremental"] > 4 * seen["full"] > 0, seen
    assert seen["changed in part"] > 0.8 * seen["incremental"], seen
    assert all(seen["incremental", case] for case in [*STEPS, "replace", "scd1", "scd2"]), seen
    assert len(list((project.warehouse / "_meta/state/lake/history").rglob("*.parquet"))) >= 4
