"""All that reads or changes a table, outside the merge, leaves its marked rows out."""

import json
import shutil
from dataclasses import replace

import dagster as dg
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from deltalake import TableFeatures, WriterProperties, write_deltalake
from pyspark.sql import DataFrame

from pipetree_assets.table.log import delta_log
from pipetree_assets.table.log.deleted_rows import to_add_again
from pipetree_assets.table.log.deletion_vectors import DeletionVector
from pipetree_assets.table.log.delta_log import Commit
from tests.support.code_location import QUIET, definitions
from tests.support.erasing import erase, files_with
from tests.support.marks import SCD1, delete_by_marks, load, log_of, marked_rows, towns, versions
from tests.support.project import Project

MARKING = SCD1 | {"deletion_vectors": True}
COPY = {"logic": "copy.sql", "depends_on": "auto", "strategy": "replace"}
START = {0: "Zzgone", 4: "Zzformer"}
FIRST = {0: "gone", 4: "Chur"}
SECOND = FIRST | {5: "Sion"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("marked"))
    project.write("copy.sql", "select id, town from t")
    project.tables(t=MARKING)
    project.runs = [load(project, rows)._execution_id for rows in (towns(START), FIRST, SECOND)]
    assert marked_rows(project) == 3
    return project


@pytest.fixture
def marked(built, tmp_path):
    """The first load's file has had two sets of marks. Its folder's name needs escaping in a URL."""
    return Project(shutil.copytree(built.folder, tmp_path / "a bü"))


@pytest.fixture
def no_folding(monkeypatch):
    """`maintain` leaves the marks in place, as it does while a column waits to be renamed."""
    monkeypatch.setattr("pipetree_assets.table.upkeep.compaction.compact", lambda *_, **__: 0)


def rows(project, fqn="lake.t"):
    return project.rows(fqn, "id", "town")


def vector_files(project):
    return sorted((project.warehouse / "lake/t").rglob("*.bin"))


def succeeds(project, *arguments):
    done = project.invoke(*arguments)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_rollback_brings_back_the_marks_of_each_version(marked, built):
    assert "9 -> 9 row(s)" in succeeds(marked, "rollback", built.runs[2], "--yes")
    assert (rows(marked), marked_rows(marked)) == (towns(FIRST), 2)
    succeeds(marked, "maintain")
    assert "9 -> 10 row(s)" in succeeds(marked, "rollback", built.runs[1], "--yes")
    assert (rows(marked), marked_rows(marked)) == (towns(START), 0)


def test_rollback_refuses_a_version_whose_marks_are_lost(marked, built):
    vector_files(marked)[0].unlink()
    assert "vacuumed, or are lost" in marked.invoke("rollback", built.runs[2], "--yes").stderr
    assert rows(marked) == towns(SECOND)


def test_vacuum_keeps_the_marks_of_retained_versions_and_no_others(marked, no_folding):
    both = vector_files(marked)
    leftover = marked.write("warehouse/lake/t/v2-ab/deletion_vector_1.bin", b"of a killed run")
    succeeds(marked, "maintain")
    assert vector_files(marked) == both and not leftover.exists()
    succeeds(marked, "maintain", "--retain-days", 0)
    assert (vector_files(marked), rows(marked)) == (both[1:], towns(SECOND))


def test_marks_outlive_the_log_entries_that_set_them(marked, no_folding, monkeypatch):
    monkeypatch.setattr(delta_log, "_CHECKPOINT_EVERY", 1)
    marked.delta("lake.t").alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
    load(marked, {20: "Zug"})
    assert "of the log expired" in succeeds(marked, "maintain", "--retain-days", 0)
    assert log_of(marked).commit_info(2) is None
    load(marked, {6: "Biel"})
    assert (rows(marked), marked_rows(marked)) == (towns(SECOND | {6: "Biel", 20: "Zug"}), 4)


def change_a_bit(file):
    content = bytearray(file.read_bytes())
    content[-6] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda file: file.unlink(), "is missing"),
        (lambda file: file.write_bytes(file.read_bytes()[:-9]), "is damaged: it is cut short"),
        (change_a_bit, "is damaged: its checksum is wrong"),
    ],
)
def test_damaged_marks_are_named_and_bring_no_row_back(marked, harm, message):
    harm(file := vector_files(marked)[1])
    marked.write("data/t.parquet", [{"id": 1, "town": "Biel"}])
    marked.tables(t=MARKING, copy=COPY)
    said = [marked.run(select=[name]).results[f"lake.{name}"].error_message for name in ("t", "copy")]
    said.append(marked.invoke("erase", "--yes", "--key", "id=1").stderr)
    assert all(f"{file}, a file of deletion vectors, {message}" in text for text in said), said
    assert marked.version("lake.t") == 2 and not marked.exists("lake.copy")


def respell_marks(project, change):
    log = log_of(project)
    (file,) = (file for file in log.files if file.deletion_vector)
    added = [to_add_again(file, change(file.deletion_vector))]
    log.commit(Commit("OPTIMIZE", log.schema, added=added, removed=[file], changes_data=False))


def inline(marks):
    return DeletionVector.inline(marks.table, marks.read())


def by_url(marks):
    return replace(marks, storage="p", place=marks.file.path.as_uri())


@pytest.mark.parametrize("spelling", [by_url, inline])
def test_marks_may_be_in_the_log_or_named_by_a_url(marked, spelling, no_folding):
    respell_marks(marked, spelling)
    succeeds(marked, "maintain", "--retain-days", 0)
    assert (rows(marked), len(vector_files(marked))) == (towns(SECOND), spelling is by_url)
    marked.tables(t=MARKING, copy=COPY)
    assert load(marked, {0: "Zug", 6: "Biel"}).rows_inserted == 1
    assert rows(marked) == rows(marked, "lake.copy") == towns(SECOND | {0: "Zug", 6: "Biel"})


def test_marks_that_differ_from_their_count_in_the_log_are_refused(marked):
    respell_marks(marked, lambda marks: replace(marks, offset=None, count=2))
    assert "it deletes 3 row(s), and the log says 2" in marked.invoke("erase", "--yes", "--key", "id=1").stderr


def test_a_renamed_table_keeps_its_marks_unless_they_are_named_by_a_url(marked, built):
    renamed = {"u": MARKING | {"renamed_from": "lake.t", "source": {"system": "files", "object": "t"}}}
    marked.tables(**renamed)
    marked.build()
    assert (rows(marked, "lake.u"), marked_rows(marked, "lake.u")) == (towns(SECOND), 3)
    assert "deletes 9 row(s)" in succeeds(marked, "drop", "lake.u", "--yes")
    assert not list(marked.warehouse.rglob("*.bin"))

    shutil.copytree(built.warehouse, marked.warehouse, dirs_exist_ok=True)
    respell_marks(marked, by_url)
    assert "by their full paths" in marked.run().results["lake.u"].error_message
    assert rows(marked) == towns(SECOND)


@pytest.mark.parametrize(
    ("key", "plan", "changes"),
    [
        ("id=4", "1 row(s) go, from 1 file(s)", {4: "gone"}),
        ("id=7", "1 row(s) go, from 1 file(s)", {7: "gone"}),
        ("id=0", "no row has the keys", {}),
        # As without marks, a value that has been overwritten leads to no row.
        ("town=Zzformer", "no row has the keys", {}),
    ],
)
def test_erase_takes_marked_rows_off_the_disk_and_counts_only_the_others(marked, key, plan, changes):
    (marked.folder / "data/t.parquet").unlink()
    assert files_with(marked.warehouse_bytes(), "Zzgone") and files_with(marked.warehouse_bytes(), "Zzformer")
    said = erase(marked, "--key", key)
    assert plan in said and "without their 3 row(s) that are marked" in said
    assert (rows(marked), vector_files(marked)) == (towns(SECOND | changes), [])
    assert files_with(marked.warehouse_bytes(), "Zzgone", "Zzformer") == []


def test_erase_finds_the_places_of_marks_in_a_file_of_several_row_groups(project, monkeypatch):
    for size in ("_ROWS_AT_ONCE", "_KEYS_AT_ONCE"):
        monkeypatch.setattr(f"pipetree_assets.table.files.parquet_files.{size}", 2)
    project.tables(t=MARKING)
    load(project, towns())
    in_threes = WriterProperties(max_row_group_size=3)
    write_deltalake(project.delta("lake.t"), project.arrow("lake.t"), mode="overwrite", writer_properties=in_threes)
    assert pq.read_metadata(*project.delta("lake.t").file_uris()).num_row_groups == 4
    load(project, {1: "gone", 5: "gone", 8: "gone"})
    assert marked_rows(project) == 3
    assert "1 row(s) go" in erase(project, "--key", "id=7", "--key", "id=8")
    assert rows(project) == towns(dict.fromkeys([1, 5, 7, 8], "gone"))


def test_erasing_a_key_that_is_nowhere_keeps_the_marks_and_the_past(marked):
    assert "rollback reaches as far as before" in erase(marked, "--key", "id=77")
    assert (rows(marked), len(vector_files(marked))) == (towns(SECOND), 2)


@pytest.mark.parametrize("command", [("erase", "--yes", "--key", "id=4"), ("maintain",)], ids=lambda line: line[0])
def test_no_row_comes_back_that_another_program_has_deleted_from_the_run_log(marked, built, command):
    run_log = "_meta.pipeline_run_log"
    marked.delta(run_log).optimize.compact()
    delete_by_marks(log_of(marked, run_log), "_execution_id", built.runs[1])
    load(marked, {1: "Biel"})
    succeeds(marked, *command)
    assert [run for (run,) in marked.rows(run_log, "_execution_id") if run in built.runs] == built.runs[::2]
    assert marked_rows(marked, run_log) == 0


def test_migrate_import_and_sql_see_no_marked_row(marked):
    old = shutil.copytree(marked.warehouse / "lake/t", marked.folder / "old")
    marked.tables(
        t=MARKING | {"strategy": "scd2", "merge": {}}, u=SCD1 | {"source": {"system": "files", "object": "t"}}
    )
    said = succeeds(marked, "sql", "--format", "json", "select id, town from lake.t order by id")
    assert [tuple(row.values()) for row in json.loads(said)] == towns(SECOND)
    succeeds(marked, "migrate", "--select", "t", "--yes")
    succeeds(marked, "import", "lake.u", "--from", old, "--yes")
    assert rows(marked) == rows(marked, "lake.u") == towns(SECOND)
    assert (versions(marked), versions(marked, "lake.u")) == ((3, 7), (1, 2))


def test_users_assets_get_no_marked_row(marked):
    found, takes = {}, {"table": dg.AssetIn(["lake", "t"])}

    @dg.asset(ins=takes)
    def arrow(table: pa.Table):
        found["arrow"] = table

    @dg.asset(ins=takes)
    def batches(table: pa.RecordBatchReader):
        found["batches"] = table.read_all()

    @dg.asset(ins=takes)
    def pandas(table: pd.DataFrame):
        found["pandas"] = pa.Table.from_pandas(table)

    @dg.asset(ins=takes)
    def spark(table: DataFrame):
        found["spark"] = table.toArrow()

    own = [arrow, batches, pandas, spark]
    merged = dg.Definitions.merge(definitions(marked), dg.Definitions(own, jobs=[dg.define_asset_job("own", own)]))
    merged.resolve_job_def("own").execute_in_process(QUIET)
    pairs = [sorted((row["id"], row["town"]) for row in table.to_pylist()) for table in found.values()]
    assert pairs == [towns(SECOND)] * 4
    assert found["arrow"]["town"].type == found["batches"]["town"].type == pa.string()


def test_another_programs_marks_are_an_outside_write_and_its_switch_stays(project):
    project.write("copy.sql", "select id, town from t")
    project.tables(t=SCD1, copy=COPY)
    load(project, towns())
    delete_by_marks(log_of(project), "id", 3)
    assert "another program" in " ".join(load(project, {4: "Chur"}).notes)
    assert rows(project) == rows(project, "lake.copy") == towns({3: "gone", 4: "Chur"})
    assert log_of(project).protocol.allows_vectors and not log_of(project).protocol.vectors_are_ours


def test_each_switch_is_told_and_a_rollback_undoes_it(project):
    project.tables(t=SCD1)
    load(project, towns())
    project.tables(t=SCD1 | {"deletion_vectors": True})
    switched = load(project, {4: "Chur"})
    assert switched.notes[0].startswith("deletion vectors are switched on; some readers refuse")
    assert project.invoke("rollback", switched._execution_id, "--yes").exit_code == 0
    assert (versions(project), project.rows("lake.t", "id", "town")) == ((1, 2), towns())

    project.build()
    project.tables(t=SCD1)
    assert project.build(dry_run=True)["lake.t"].notes == [
        "deletion vectors are switched off, which writes 1 file(s) again"
    ]


def test_a_default_reaches_tables_that_say_nothing_and_neither_key_rebuilds_a_table(project):
    project.write("copy.sql", "select id, town from t")
    source = {"source": {"system": "files", "object": "t"}}
    project.tables(t=SCD1, no=SCD1 | source | {"deletion_vectors": False}, copy=COPY)
    load(project, towns())
    declared = yaml.safe_load(project.config.read_text()) | {"defaults": {"deletion_vectors": True}}
    declared["lake"]["tables"]["copy"]["cluster_by"] = ["town"]
    project.pipeline(declared)
    results = project.build()
    assert [versions(project, f"lake.{name}") for name in ("t", "no", "copy")] == [(3, 7), (1, 2), (3, 7)]
    assert results["lake.copy"].refresh is None and results["lake.t"].rows_written == 0


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"town": {"drop": True}}, "is in `cluster_by`"), ({"city": {"renamed_from": "town"}}, "still say `town`")],
)
def test_a_column_of_cluster_by_is_not_dropped_or_renamed_behind_its_back(project, columns, message):
    project.tables(t=SCD1 | {"cluster_by": ["town"], "columns": columns})
    done = project.invoke("validate")
    assert done.exit_code and message in done.output


def test_with_another_feature_the_table_stays_as_it_is_but_gets_no_more_marks(marked):
    marked.delta("lake.t").alter.add_feature(TableFeatures.DomainMetadata)
    marked.tables(t=SCD1)
    assert "domainMetadata" in " ".join(marked.build()["lake.t"].notes)
    assert (rows(marked), marked_rows(marked), versions(marked)) == (towns(SECOND), 0, (3, 7))
    assert not log_of(marked).protocol.allows_vectors and marked.build()["lake.t"].up_to_date
