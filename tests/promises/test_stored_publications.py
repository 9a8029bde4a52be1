"""What a release published, pinned, held back and copied still counts. `store_published.py` tells the story."""

import shutil
from pathlib import Path

import duckdb
import pytest

from pipetree_assets import query
from tests.promises.store_published import deliver
from tests.promises.test_stored_formats import archives

BOTH = "select stock.n as stock, total.n as total from lake.stock cross join lake.total"


def published(project, **options):
    return query(BOTH, project.config, **options).to_pylist()


@pytest.mark.parametrize("archive", archives("published"))
def test_pins_held_back_tables_and_copies_carry_on(project, archive):
    shutil.unpack_archive(Path(__file__).with_name(archive), project.folder)
    assert published(project) == [{"stock": 2, "total": 2}]
    assert published(project, latest=True) == [{"stock": -3, "total": 2}]
    deliver(project, 4)

    project.build()

    assert published(project) == [{"stock": 4, "total": 4}]
    assert published(project, as_of="first") == [{"stock": 1, "total": 1}]
    with duckdb.connect(project.folder / "bi.duckdb") as target:
        assert target.sql(BOTH).fetchall() == [(4, 4)]
