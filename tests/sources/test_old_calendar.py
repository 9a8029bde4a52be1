"""Parquet files in the Julian calendar, which Databricks writes by default."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.log.data_files import describe
from pipetree_assets.table.log.delta_log import Commit, DeltaLog
from tests.support.file_reads import Folder

LEGACY = {
    "org.apache.spark.version": "3.5.0",
    "org.apache.spark.legacyDateTime": "",
    "org.apache.spark.legacyINT96": "",
}
# The first of January of the year 1 was two days earlier then.
FIRST_DAY = -719_164


def optimize_as_databricks(folder):
    """Joins a table's files into one whose `born` counts in the old calendar."""
    log = DeltaLog(LocalLocation(folder))
    rows = pa.table(log.delta.scan()).cast(pa.schema(log.delta.schema().to_arrow()))
    days = [FIRST_DAY if day == date.min else (day - date(1970, 1, 1)).days for day in rows["born"].to_pylist()]
    rows = rows.set_column(rows.column_names.index("born"), "born", pa.array(days, pa.date32()))
    name = f"part-{log.version}.parquet"
    pq.write_table(rows.replace_schema_metadata(LEGACY), folder / name, use_deprecated_int96_timestamps=True)
    added = describe(name, (log.location / name).info())
    added.stats["minValues"]["born"] = "0001-01-01"
    log.commit(Commit("OPTIMIZE", log.schema, added=[added], removed=log.files, changes_data=False))


def people(towns="ab"):
    return pa.table({"id": [1, 2], "born": [date.min, date(1990, 5, 1)], "town": list(towns)})


def test_a_source_with_files_of_both_calendars_gives_the_days_that_were_written(project):
    write_deltalake(theirs := project.folder / "t", people())
    optimize_as_databricks(theirs)
    write_deltalake(theirs, people("cd"), mode="append")
    table = {"source": {"system": "theirs", "object": "t"}, "strategy": "replace"}
    project.pipeline({"systems": {"theirs": {"type": "delta", "path": "t"}}, "lake": {"tables": {"t": table}}})
    project.build()
    assert project.rows("lake.t", "town", "born") == list(zip("abcd", [date.min, date(1990, 5, 1)] * 2, strict=True))


def test_our_own_table_opens_no_version_after_such_a_compaction(project):
    child = {"strategy": "replace", "logic": "child.sql", "depends_on": "auto"}
    project.write("child.sql", "select id, born from lake.t where _is_current")
    project.tables(t={"strategy": "scd2", "business_key": ["id"]}, child=child)
    project.write("data/t.parquet", people())
    project.build()
    optimize_as_databricks(project.warehouse / "lake/t")
    refused = project.invoke("sql", "select born from lake.t")
    assert refused.exit_code and "legacy calendar" in refused.output

    project.write("data/t.parquet", people("ac"))
    project.build()
    assert project.rows("lake.t", "id", "town") == [(1, "a"), (2, "b"), (2, "c")]
    assert project.rows("lake.child", "id", "born") == [(1, date.min), (2, date(1990, 5, 1))]

    optimize_as_databricks(project.warehouse / "lake/t")
    assert project.invoke("maintain").exit_code == 0
    assert "0001-01-01" in project.invoke("sql", "select born from lake.t").output


def test_parquet_files_are_converted_at_any_depth_and_only_if_they_are_marked(tmp_path):
    folder, days = Folder(tmp_path), pa.array([FIRST_DAY, None], pa.date32())
    times = pa.array([FIRST_DAY * 86_400_000_000, None], pa.timestamp("us", "UTC"))
    local = pa.array([datetime.min, None])
    nested = pa.MapArray.from_arrays([0, 2, 2], ["a", "b"], pa.ListArray.from_arrays([0, 1, 2], days))
    rows = pa.table({"day": days, "local": local, "nested": nested, "at": times})
    first = {"day": date.min, "local": datetime.min.replace(tzinfo=UTC), "nested": [("a", [date.min]), ("b", [None])]}
    for marks in (LEGACY, {"org.apache.spark.version": "2.4.8"}):
        read = folder.load("a.parquet", rows.replace_schema_metadata(marks)).to_pylist()
        assert read[0] == first | {"at": first["local"]}
        assert read[1] == {"day": None, "local": None, "nested": [], "at": None}
    modern = pa.table({"day": [date.min]}).replace_schema_metadata({"org.apache.spark.version": "3.5.0"})
    assert folder.load("a.parquet", modern)["day"].to_pylist() == [date.min]


@pytest.mark.spark
@pytest.mark.long
@pytest.mark.parametrize(
    ("zone", "form"), [("UTC", "INT96"), ("Europe/Berlin", "TIMESTAMP_MICROS"), ("Asia/Tokyo", "INT96")]
)
def test_every_century_is_read_as_spark_reads_it(tmp_path, zone, form):
    from tests.support.spark import start_shared_spark

    session = start_shared_spark().newSession()
    session.conf.set("spark.sql.session.timeZone", zone)
    session.conf.set("spark.sql.parquet.outputTimestampType", form)
    for kind in ("datetime", "int96"):
        session.conf.set(f"spark.sql.parquet.{kind}RebaseModeInWrite", "LEGACY")
    day = "date_add(date'0001-01-02', cast(id as int))"
    session.range(0, 720_000, 7, 1).selectExpr(
        "id", f"{day} as day", f"timestamp({day}) + interval 90 minutes as at", "timestamp_ntz'0001-01-01' as local"
    ).write.parquet(str(tmp_path / "in"))
    theirs = session.read.parquet(str(tmp_path / "in")).selectExpr("unix_date(day)", "unix_micros(at)").collect()
    ours = Folder(tmp_path).read("in", "parquet")
    assert list(map(tuple, theirs)) == list(
        zip(ours["day"].cast(pa.int32()).to_pylist(), ours["at"].cast(pa.int64()).to_pylist(), strict=True)
    )
    assert ours["local"].unique().to_pylist() == [datetime.min.replace(tzinfo=UTC)]
