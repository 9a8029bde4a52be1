import pytest

from pipetree_assets.storage import locate
from tests.support.marks import SCD1, load, towns
from tests.support.stores import StoreProject

pytestmark = [pytest.mark.long, pytest.mark.services]


def test_marks_are_written_read_and_vacuumed_in_a_store(store, signed_in, tmp_path):
    project = StoreProject(tmp_path, store)
    project.write("copy.sql", "select id, town from t")
    copy = {"logic": "copy.sql", "depends_on": "auto", "strategy": "replace"}
    project.tables(t=SCD1 | {"deletion_vectors": True}, copy=copy)
    for rows in (towns(), {0: "gone"}, {4: "Chur"}):
        load(project, rows)
    expected = towns({0: "gone", 4: "Chur"})

    def vector_files():
        return [file for file in locate(project.warehouse).files() if file.path.endswith(".bin")]

    assert len(vector_files()) == 2
    assert project.rows("lake.t", "id", "town") == project.rows("lake.copy", "id", "town") == expected
    done = project.invoke("maintain", "--retain-days", 0, "--warehouse", project.warehouse)
    assert done.exit_code == 0 and "2 file(s) compacted" in done.output, done.output
    assert (vector_files(), project.rows("lake.t", "id", "town")) == ([], expected)


def test_a_write_asks_for_no_file_that_it_does_not_read_and_still_finds_a_damaged_one(s3, tmp_path, monkeypatch):
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("pipetree_assets.table.files.damage._LOOKS_AT_ONCE", 1)
    project = StoreProject(tmp_path, s3)
    project.tables(t=SCD1)
    for key in range(2):
        load(project, {key: "Bern"})
    first = next(file for file in locate(f"{project.warehouse}/lake/t").files() if file.path.startswith("v0-")).location
    info, asked = type(first).info, []
    monkeypatch.setattr(type(first), "info", lambda location: (asked.append(location.url), info(location))[1])

    load(project, {2: "Bern"})
    assert asked and first.url not in asked

    s3.put(first.url, b"cut")
    project.write("data/t.parquet", [{"id": 3, "town": "Bern"}])
    assert f"{first}, a file of lake.t, is damaged" in project.run().results["lake.t"].error_message
