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


def test_columns_are_patched_and_changes_recorded_in_a_store(s3, tmp_path, monkeypatch):
    for name, value in (s3.variables | {"PIPETREE_FILE_SIZE": "16kB"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("pipetree_assets.table.writing.change_record._FEWEST_REWRITTEN", 0)
    project = StoreProject(tmp_path, s3)
    project.write("copy.sql", "select id, price from t")
    copy = {"logic": "copy.sql", "depends_on": "auto", "strategy": "replace"}
    project.tables(t={"strategy": "scd1", "business_key": ["id"]}, copy=copy)
    for price, keys in enumerate([range(3000), range(0, 3000, 50)]):
        project.write("data/t.parquet", [{"id": key, "text": f"{key * 7919:x}", "price": price} for key in keys])
        result = project.build()["lake.copy"]

    written = [file.path for file in locate(project.warehouse).files() if "/t/v1-" in file.path]
    assert any(path.startswith("lake/") and path.endswith("/part-0.parquet") for path in written)
    assert any(path.startswith("_meta/state/") for path in written)
    assert result.refresh_reason == "60 slice(s) by id"
    expected = [(key, int(key % 50 == 0)) for key in range(3000)]
    assert project.rows("lake.t", "id", "price") == project.rows("lake.copy", "id", "price") == expected
