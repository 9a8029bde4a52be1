"""Other programs read a table with marks as we mean it. Apache Spark's turn is in tests/spark/test_marks.py."""

import pytest
from deltalake import DeltaTable
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.log.delta_log import DeltaLog
from tests.conftest import require
from tests.support.marks import DUCKDB, STAGES, answers, by_deltalake, by_duckdb, by_polars, make_stages


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    make_stages(folder := tmp_path_factory.mktemp("stages"))
    return folder


def test_the_stages_have_marks_but_for_the_plain_one(stages):
    logs = [DeltaLog(LocalLocation(stages / name)) for name in STAGES]
    assert [sum(file.deletion_vector.count for file in log.files if file.deletion_vector) for log in logs] == [
        2,
        4,
        0,
        4,
    ]
    assert [log.delta.protocol()[:2] for log in logs] == [(3, 7), (3, 7), (1, 2), (3, 7)]
    assert [log.properties.get("delta.enableDeletionVectors") for log in logs] == ["true", "true", None, "true"]


@pytest.mark.parametrize("reader", [by_deltalake, by_polars, by_duckdb])
def test_each_reader_gets_the_same_rows(stages, reader):
    require(reader is not by_duckdb or DUCKDB.exists(), "This needs DuckDB's Delta extension: run .ci/services")
    assert reader([stages / name for name in STAGES]) == list(map(answers, STAGES.values()))


def test_the_reader_that_refuses_marks_reads_the_table_once_they_are_off(stages):
    def read(name):
        # deltalake's own file system is Python's, and a thread of Arrow's that holds it can abort the exit.
        files = SubTreeFileSystem(str(stages / name), LocalFileSystem())
        rows = DeltaTable(stages / name).to_pyarrow_dataset(filesystem=files).to_table(["id", "town"])
        return sorted(tuple(row.values()) for row in rows.to_pylist())

    with pytest.raises(Exception, match="deletionVectors"):
        read("marked")
    assert read("plain") == STAGES["plain"]
