"""An `append` table takes each delivery once."""

import json
import os
from datetime import UTC, datetime, timedelta

from pipetree_assets.table import clock
from tests.logic.test_what_logic_sees import children

FULL = {"run_mode": "full"}


def test_a_file_is_appended_once_and_again_when_it_is_written_again(project):
    project.pipeline("""
        systems: {shop: {type: csv, path: "{object}/*.csv"}}
        lake:
          tables:
            log: {source: {system: shop, object: log}, strategy: append}
            broken: {source: {system: shop, object: none}, strategy: replace}
    """)
    first = project.write("log/1.csv", "n,_updated_at\n1,today\n")
    assert not project.run().succeeded
    project.write("none/1.csv", "n\n1\n")
    assert project.build()["lake.log"].up_to_date
    first.chmod(0o600)
    project.build(run_options=FULL)
    assert project.rows("lake.log", "n") == [(1,)]

    project.write("log/2.csv", "n,_updated_at\n2,007\n")
    project.build()
    assert project.rows("lake.log", "n", "source_updated_at") == [(1, "today"), (2, "007")]

    os.utime(first, (0, first.stat().st_mtime + 60))
    again = project.run()
    assert project.rows("lake.log", "n") == [(1,), (1,), (2,)]
    assert project.invoke("rollback", again.execution_id, "--yes").exit_code == 0
    project.build()
    assert project.rows("lake.log", "n") == [(1,), (1,), (2,)]


def test_logic_appends_once_for_each_state_of_its_tables_and_variables(project):
    project.pipeline("""
        defaults: {templates: true}
        vars: {shop: north}
        systems: {files: {type: csv, path: "{object}.csv"}}
        lake:
          defaults: {strategy: append}
          tables:
            raw: {source: {system: files, object: raw}, strategy: replace}
            names: {source: {system: files, object: raw}, strategy: replace}
            log: {logic: log.sql, depends_on: auto}
            stamped: {logic: stamped.sql, depends_on: auto}
    """)
    project.write("raw.csv", "n\n1\n")
    project.write("log.sql", "select n, '{{ var('shop') }}' as shop from raw")
    project.write("stamped.sql", "select n, current_timestamp() as at from raw")

    def counts(**options):
        results = project.build(**options)
        return results["lake.log"].rows_inserted, results["lake.stamped"].rows_inserted

    assert counts(run_options=FULL) == (1, 1)
    assert counts() == (0, 1)
    project.write("log.sql", "select n, upper('{{ var('shop') }}') as shop from raw join names using (n)")
    assert counts(run_options=FULL) == (0, 0)
    assert "--init builds the table anew" in project.build()["lake.log"].notes[0]
    project.write("raw.csv", "n\n2\n")
    project.build()
    project.build(vars={"shop": "south"})
    assert project.rows("lake.log", "n", "shop") == [(1, "north"), (2, "NORTH"), (2, "SOUTH")]
    project.build(init=True)
    assert project.rows("lake.log", "n", "shop") == [(2, "NORTH")]


def test_a_daily_snapshot_is_taken_once_a_day(project, monkeypatch):
    project.write("daily.sql", "select current_date() as day, 1 as n")
    project.tables(daily={"logic": "daily.sql", "strategy": "append"})
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda after=None: clock.to_stamp(datetime.now(UTC) - timedelta(days=1)))
        project.build()
    assert [project.build()["lake.daily"].rows_inserted for _ in range(2)] == [1, 0]


def test_files_that_an_earlier_release_appended_are_not_appended_again(project):
    names = ["grown", "rolled", "unsure", "switched"]

    def declare(system_of_switched):
        systems = {name: {"type": "csv", "path": "{object}/*.csv"} for name in ("shop", "other")}
        sources = {name: {"system": "shop", "object": name} for name in names}
        sources["switched"] = {"system": system_of_switched, "object": system_of_switched}
        tables = {name: {"source": source, "strategy": "append"} for name, source in sources.items()}
        project.pipeline({"systems": systems, "lake": {"tables": tables}})

    for folder in [*names, "shop", "other"]:
        for n in (1, 2):
            project.write(f"{folder}/{n}.csv", f"n\n{n}\n")
    declare("shop")
    project.build()
    # Those releases kept no list of files.
    for file in project.warehouse.glob("_meta/state/**/[0-9]*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"source": {}}))
    declare("other")
    arrived = {name: project.write(f"{name}/0.csv", "n\n3\n") for name in names}
    for name in ("grown", "unsure"):
        os.utime(arrived[name], (0, 86400))
    for name in ("rolled", "unsure"):
        (project.folder / name / "1.csv").unlink()
    assert "`touch` the others" in project.run().results["lake.unsure"].error_message
    arrived["unsure"].touch()
    project.write("grown/4.csv", "n\n4\n")
    project.build()
    found = [[n for (n,) in project.rows(f"lake.{name}", "n")] for name in names]
    assert found == [[1, 2, 3, 4], [1, 2, 3], [1, 2, 3], [1, 1, 2, 2]]


def test_plain_pyspark_appends_once_and_other_python_in_every_run(project):
    start = "from pyspark.sql import functions as F\nresult = spark.read.table('raw')"
    logic = {
        "plain.py": f"{start}.withColumn('day', F.current_date())",
        "timed.py": f"{start}.selectExpr('n', 'now() as at')",
        "imports.py": f"import time\n{start}.withColumn('at', F.lit(time.time()))",
    }
    project.tables(raw={"strategy": "replace"}, **children(project, logic, strategy="append"))
    project.write("data/raw.parquet", [{"n": 1}])
    project.build()
    project.build()
    assert [len(project.rows(f"lake.{name}")) for name in ("plain", "timed", "imports")] == [1, 2, 2]
