"""Dated extracts in any order, and split into runs in any way, give the table that the model gives."""

import pytest

from pipetree_assets.pipeline import extract_batches
from pipetree_assets.sources.files import dated
from tests.support.dated_property import KINDS, check_deliveries

pytestmark = pytest.mark.long


@pytest.mark.parametrize(("seed", "kinds", "file_format"), [(1, KINDS[:2], "csv"), (2, KINDS[2:4], "json")])
def test_random_deliveries(project, seed, kinds, file_format):
    check_deliveries(project, seed, kinds, file_format, runs=3)


def test_large_files_are_read_in_place_and_a_few_days_at_a_time(project, monkeypatch):
    monkeypatch.setattr(dated, "_ROWS_WORTH_PLANNING", 0)
    monkeypatch.setattr(extract_batches, "_MOST_DAYS_IN_PLACE", 2)
    check_deliveries(project, 3, KINDS[:1], runs=2)
