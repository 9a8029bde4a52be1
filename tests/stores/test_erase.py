import pytest

from pipetree_assets import query
from pipetree_assets.storage import locate
from tests.support.erasing import erase, files_with
from tests.support.stores import StoreProject

pytestmark = [pytest.mark.long, pytest.mark.services]


def test_no_object_holds_an_erased_row(store, signed_in, tmp_path):
    project = StoreProject(tmp_path, store)
    project.tables(a={"strategy": "replace", "partition_by": "day"})
    project.write("data/a.parquet", [{"day": "2026-03-01", "id": n, "town": t} for n, t in [(1, "Bern"), (2, "Zzyzx")]])
    project.build()
    assert project.invoke("pin", "audit", "--warehouse", project.warehouse).exit_code == 0
    project.write("data/a.parquet", [{"day": "2026-03-01", "id": n, "town": t} for n, t in [(1, "Chur"), (2, "Zzyzx")]])
    project.build()

    erase(project, "--key", "id=2", "--warehouse", project.warehouse)

    assert project.rows("lake.a", "day", "town") == [("2026-03-01", "Chur")]
    assert project.invoke("maintain", "--retain-days", 0, "--warehouse", project.warehouse).exit_code == 0
    pinned = query("select day, town from a", project.config, "audit", warehouse=project.warehouse)
    assert pinned.to_pylist() == [{"day": "2026-03-01", "town": "Bern"}]
    project.build(init=True)
    objects = {file.path: file.location.read_bytes() for file in locate(project.warehouse).files()}
    assert files_with(objects, "Bern")
    assert files_with(objects, "Zzyzx") == []
