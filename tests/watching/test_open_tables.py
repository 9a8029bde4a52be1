"""A process that stays up keeps logs open, and must still see what others do to the tables."""

import shutil

from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.warehouse import Warehouse


def test_a_table_that_was_written_dropped_or_built_anew_is_read_again(project):
    warehouse = Warehouse(LocalLocation(project.warehouse))
    project.tables(t={"strategy": "replace"})

    def rows_after_loading(count):
        project.write("data/t.parquet", [{"n": n} for n in range(count)])
        project.build()
        return warehouse.open("lake.t").row_count

    assert rows_after_loading(1) == 1 and warehouse.open("lake.t").log is warehouse.open("lake.t").log
    shutil.rmtree(project.warehouse)
    assert (rows_after_loading(2), rows_after_loading(3)) == (2, 3)
    shutil.rmtree(project.warehouse)
    assert not warehouse.open("lake.t").exists
