import hashlib
import json
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from pipetree_assets.errors import CommitConflictError
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.log.delta_log import Commit, DeltaLog
from tests.support.erasing import Killed, erase, files_with, killed_and_repeated
from tests.support.project import Project

PIPELINE = """
systems:
  extracts: {type: csv, path: "data/{object}.csv"}
  landing: {type: storage_stream, path: "landing/{object}", format: csv}
  daily: {type: csv, path: "visits/{date}.csv"}
lake:
  tables:
    person:
      source: {system: extracts, object: person}
      strategy: scd2
      business_key: [id]
      surrogate_key: sk
      unknown_member: true
      merge: {snapshot: true, snapshot_max_missing_ratio: 0}
      checks: [{name: adult, expect: "age >= 18", on_fail: drop}]
    feed:
      source: {system: landing, object: feed}
      strategy: scd2
      business_key: [id]
      merge: {history: sequence, sequence_by: [n]}
    visit: {source: {system: daily, object: visit}, strategy: replace, partition_by: day}
    per_day: {logic: per_day.sql, depends_on: auto, strategy: replace, partition_by: day}
"""
ADA = 990077001
# Each is the highest or lowest of its column, so that statistics have it.
ADAS_VALUES = [ADA, "ada@new.example", "ada@old.example", "Zzyzx", "Zzquarantined", "Zzpage"]
KEY = ("--key", "email=ada@new.example")
TABLES = ["lake.person", "lake.person__quarantine", "lake.feed", "lake.visit", "lake.per_day"]


def deliver(project, number, email, town="Zzyzx", age=36):
    people = [
        {"id": 1, "email": "bo@x.example", "town": f"Bern{number}", "age": 40},
        {"id": 2, "email": "cy@x.example", "town": "Chur", "age": 9},
        {"id": ADA, "email": email, "town": town, "age": age},
    ]
    project.write("data/person.csv", people)
    project.write(f"landing/feed/{number}.csv", [{**person, "n": number} for person in people])
    visits = [{"email": "bo@x.example", "page": "home"}, {"email": "ada@new.example", "page": "Zzpage"}]
    project.write(f"visits/2026-03-0{number}.csv", visits[: 1 if number == 1 else 2])
    digest = project.run()
    assert digest.succeeded, digest
    return digest


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("people"))
    project.pipeline(PIPELINE)
    project.write("per_day.sql", "select day, count(*) as visits from visit group by day")
    deliver(project, 1, "ada@old.example")
    deliver(project, 2, "ada@new.example")
    assert project.invoke("maintain").exit_code == 0
    project.last_run = deliver(project, 3, "ada@old.example", "Zzquarantined", age=3).execution_id
    for fqn in [*TABLES, "_meta.pipeline_run_log"]:
        project.delta(fqn).create_checkpoint()
    project.write("warehouse/_meta/staging/lake/person/v9-aa/rows.parquet", [{"c0": ADA}])
    project.write("warehouse/lake/person/v3-bb/cut-short.parquet", "PAR1 Zzyzx")
    return project


@pytest.fixture
def people(built, project):
    shutil.copytree(built.folder, project.folder, dirs_exist_ok=True)
    # Copies have new stamps, and would count as delivered again.
    shutil.rmtree(project.folder / "landing/feed")
    (project.folder / "landing/feed").mkdir()
    return project


def others(project):
    found = {fqn: project.arrow(fqn).to_pylist() for fqn in TABLES}
    kept = {fqn: [r for r in rows if not (r.get("email") or "").startswith("ada@")] for fqn, rows in found.items()}
    return {fqn: sorted(map(str, rows)) for fqn, rows in kept.items()}


def test_no_byte_of_the_warehouse_holds_the_rows_and_they_stay_out(people, built):
    before, kept = people.warehouse_bytes(), others(people)
    places = " ".join(path for path, _ in files_with(before, *ADAS_VALUES))
    assert all(place in places for place in ("checkpoint", "0.json", "_meta/state", "quarantine", "run_log", "staging"))
    versions = {fqn: people.version(fqn) for fqn in TABLES}
    untouched = [file for file in people.delta("lake.visit").file_uris() if "03-01" in file]

    assert "Dry run" in people.invoke("erase", *KEY, "--dry-run").stdout
    assert people.invoke("erase", *KEY, input="n\n").exit_code == 1
    assert people.warehouse_bytes() == before
    said = erase(people, *KEY)

    assert files_with(people.warehouse_bytes(), *ADAS_VALUES) == []
    assert others(people) == kept
    assert {fqn: people.version(fqn) - versions[fqn] for fqn in TABLES} == dict.fromkeys(TABLES, 1) | {
        "lake.per_day": 0
    }
    assert set(untouched) < set(people.delta("lake.visit").file_uris())
    assert "2 row(s), 1 quarantined row(s) go" in said
    assert "1 of the rows lack the value, and are other versions of the same business key" in said
    assert f"rollback and time travel will reach back to this erasure, version {people.version('lake.feed')}" in said
    assert "derived from these tables and lack the column: lake.per_day." in said
    assert "Dagster's own logs are not touched" in said
    logged = people.rows("_meta.pipeline_run_log", "table_fqn", "rows_deleted", "notes")
    assert ("lake.visit", 2, ["erase: 2 row(s) go, from 2 file(s)"]) in logged
    assert ("lake.person", 0, ["check adult: 2 row(s) quarantined, [erased]"]) in logged
    refused = people.invoke("rollback", built.last_run, "--yes", "--force")
    assert refused.exit_code == 1
    assert "lake.person: `pipetree erase` (run " in refused.stderr

    # She comes again under her former address, and would fail the check.
    again = deliver(people, 4, "ada@old.example", "Zzquarantined", age=3)
    assert "1 row(s) of erased keys left out" in again.results["lake.person"].notes
    assert [visits for _, visits in people.rows("lake.per_day", "day", "visits")] == [1, 1, 1, 1]
    assert people.invoke("rollback", again.execution_id, "--yes").exit_code == 0
    assert people.invoke("maintain", "--retain-days", 0).exit_code == 0
    people.build(init=True)
    assert people.rows("lake.person", "id") == [(-1,), (1,)]
    assert files_with(people.warehouse_bytes(), *ADAS_VALUES) == []


def test_repeating_the_command_finishes_one_that_was_killed_at_any_point(people, built, monkeypatch):
    kept = others(people)
    for steps in killed_and_repeated(people, built, monkeypatch, KEY, every=19):
        assert files_with(people.warehouse_bytes(), *ADAS_VALUES) == [], steps
        assert others(people) == kept


def test_a_table_without_the_key_keeps_its_past_and_mistakes_are_named(people, built):
    before = people.warehouse_bytes()
    people.write("keys.csv", "id;email\n1;\n")
    for arguments, message in [
        (["--key", "emial=x"], "Did you mean `email`?"),
        (["--key", "email="], "COLUMN=VALUE"),
        ([], "There is no key to erase"),
        (["--key", "id=-1"], "unknown member of lake.person"),
        (["--key", "day=2026-03-01"], "is partitioned by `day`"),
        (["--key", "_execution_id=1"], "audit column"),
        (["--keys-from", people.folder / "keys.csv"], "without a value for `email`"),
    ]:
        refused = people.invoke("erase", "--yes", *arguments)
        assert (refused.exit_code, message in refused.stderr) == (2, True), refused.output
    assert people.warehouse_bytes() == before

    said = erase(people, "--key", "email=ADA@new.example", "--select", "feed")

    assert "STAY that differ from a key only in letter case" in said
    assert "1 of 1 key(s) match no row" in said
    assert "Not selected, though they have the column: lake.person, lake.visit." in said
    assert "rollback reaches as far as before" in said
    assert people.invoke("rollback", built.last_run, "--yes").exit_code == 0


def test_undeclared_tables_are_named_and_a_file_of_keys_may_come_from_a_spreadsheet(people):
    people.pipeline(PIPELINE.split("    feed:")[0])
    keys = people.write(
        "keys.csv", f"ID;Email\r\n{ADA}.0; ada@new.example\r\n1;nobody@x.example\r\n;\r\n".encode("utf-16")
    )

    said = erase(people, "--keys-from", keys)

    assert "Not in the pipeline file, though they have the column: lake.feed. --undeclared" in said
    assert "1 of 2 key(s) match no row" in said
    assert set(people.rows("lake.person", "id")) == {(-1,), (1,)}
    erase(people, *KEY, "--undeclared")
    assert files_with(people.warehouse_bytes(), *ADAS_VALUES) == []


def test_values_that_only_old_files_or_statistics_hold_go_too(project):
    project.tables(vacuumed={"strategy": "replace"}, narrowed={"strategy": "replace"})
    for name in ("vacuumed", "narrowed"):
        project.write(f"data/{name}.parquet", [{"id": ADA, "town": "Zzyzx"}])
    project.build()
    project.write("data/vacuumed.parquet", [{"id": 1, "town": "Bern"}])
    project.write("data/narrowed.parquet", [{"town": "Bern"}])
    project.build()
    project.invoke("maintain", "--retain-days", 0, "--select", "vacuumed")
    overtaken = DeltaLog(LocalLocation(project.warehouse / "lake/narrowed"), 0)

    assert erase(project, "--key", f"id={ADA}").count("old files or statistics may") == 2

    assert files_with(project.warehouse_bytes(), ADA, "Zzyzx") == []
    assert erase(project, "--key", f"id={ADA}").count("rollback reaches as far as before") == 1
    with pytest.raises(CommitConflictError):
        overtaken.commit(Commit("WRITE", overtaken.schema))


KEYS_OF_EVERY_TYPE = {
    "whole": pa.array([12345678, 8]),
    "text": pa.array(["O'Neil ß\\", "007"]),
    "double": pa.array([12345678.0, 0.5]),
    "fraction": pa.array([123456789012.5, 0.0001]),
    "decimal": pa.array([Decimal("7.00"), Decimal("7.50")]),
    "day": pa.array([date(2026, 3, 10), date(2026, 3, 1)]),
    "moment": pa.array([datetime(2026, 3, 1, 10, 0, 0, 120000, UTC), datetime(2026, 3, 1, tzinfo=UTC)]),
    "flag": pa.array([True, False]),
    "bytes": pa.array([b"\xab\x01", b""]),
    "gap": pa.array([None, 1]),
}


def keys_of_every_type_stay_out(project, *arguments):
    project.tables(thing={"strategy": "scd1", "business_key": list(KEYS_OF_EVERY_TYPE)})
    nested = {"tags": [[{"a": "x"}], None], "map": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64()))}
    two = pa.table({**KEYS_OF_EVERY_TYPE, **nested, "who": ["a", "b"], "score": [float("nan"), 1.0]})
    stays = two.slice(0, 1).set_column(0, "whole", [[9]]).set_column(two.column_names.index("who"), "who", [["c"]])
    project.write("data/thing.parquet", pa.concat_tables([two, stays]))
    project.build()
    kept = str(project.rows("lake.thing")[1])
    erase(project, "--key", "who=a", "--key", "who=b", *arguments)
    renamed = two.set_column(two.column_names.index("who"), "who", [["x", "y"]])
    project.write("data/thing.parquet", pa.concat_tables([renamed, stays]))

    result = project.build()["lake.thing"]

    assert (result.notes, result.rows_written) == (["2 row(s) of erased keys left out"], 0)
    assert list(map(str, project.rows("lake.thing"))) == [kept]


def test_business_keys_of_every_type_stay_out(project):
    keys_of_every_type_stay_out(project)


@pytest.mark.spark
def test_the_same_on_spark_which_still_opens_the_table(project):
    keys_of_every_type_stay_out(project, "--engine", "spark")
    done = project.invoke("sql", "--engine", "spark", "select max(who) as last, count(*) as n from lake.thing")
    assert done.stdout.split()[-2:] == ["c", "1"], done.output


def test_a_key_stays_out_under_another_type_and_name_and_a_snapshot_of_only_it_is_not_empty(project):
    snapshot = {"strategy": "scd1", "business_key": ["id"], "merge": {"snapshot": True}}
    project.tables(thing=snapshot)
    project.write("data/thing.parquet", [{"id": 7}])
    project.build()
    erase(project, "--key", "id=7")
    project.write("data/thing.parquet", [{"id": 7.0}])
    project.build()
    project.write("data/thing.parquet", [{"code": "7"}, {"code": "007"}, {"code": "70"}])

    for columns in ({"code": {"renamed_from": "id"}}, {}):
        project.tables(thing=snapshot | {"business_key": ["code"], "columns": columns})
        project.build(init=True)
        assert project.rows("lake.thing", "code") == [("007",), ("70",)]


def test_dated_extracts_are_corrected_and_carried_on_without_the_key(project):
    person = {"source": {"system": "daily", "object": "person"}, "strategy": "scd2", "business_key": ["id"]}
    merge = {"snapshot": True, "history": "dated", "snapshot_max_missing_ratio": 0}
    daily = {"type": "csv", "path": "days/{date}.csv"}
    project.pipeline({"systems": {"daily": daily}, "lake": {"tables": {"person": {**person, "merge": merge}}}})
    ada, bo = {"id": ADA, "email": "ada@old.example"}, {"id": 1, "email": "bo@x.example"}
    project.write("days/2026-03-01.csv", [ada])
    project.write("days/2026-03-03.csv", [ada | {"email": "ada@new.example"}, bo])
    project.build()
    erase(project, *KEY)
    project.write("days/2026-03-02.csv", [ada])
    project.write("days/2026-03-04.csv", [ada, bo | {"email": "bo@y.example"}])

    assert "2 row(s) of erased keys left out" in project.build()["lake.person"].notes

    assert project.rows("lake.person", "id", "_valid_from") == [(1, date(2026, 3, 3)), (1, date(2026, 3, 4))]
    assert files_with(project.warehouse_bytes(), *ADAS_VALUES) == []


def test_keys_stay_out_of_a_table_that_is_renamed_or_dropped(project):
    table = {"strategy": "append", "source": {"system": "files", "object": "thing"}}
    project.tables(old=table)
    project.write("data/thing.parquet", [{"id": 1}, {"id": ADA}])
    project.build()
    erase(project, "--key", "id=1")
    project.tables(new=table | {"renamed_from": "lake.old", "columns": {"code": {"renamed_from": "id"}}})
    project.write("data/thing.parquet", [{"code": code} for code in (1, 2, ADA)])

    assert "lake.old" in erase(project, "--key", f"code={ADA}")

    project.build()
    assert project.rows("lake.new", "code") == [(2,)]
    project.tables(new=table)
    assert project.invoke("drop", "new", "--yes").exit_code == 0
    project.build()
    assert project.rows("lake.new", "code") == [(2,)]
    assert project.invoke("drop", "new", "--yes").exit_code == 0
    project.tables(heir=table | {"renamed_from": "lake.new"})
    project.build()
    assert project.rows("lake.heir", "code") == [(2,)]


def test_rows_that_are_all_alike_without_the_erased_one_are_compared(project):
    """The embedded engine reads a column that has one value in a file as a constant."""
    project.tables(thing={"strategy": "scd2", "business_key": ["id"], "merge": {"snapshot": True}})
    project.write("data/thing.parquet", [{"id": 1, "v": "Ada"}, {"id": 2, "v": "x"}, {"id": 3, "v": "x"}])
    project.build()
    erase(project, "--key", "id=1")
    assert project.build(run_options={"run_mode": "full"})["lake.thing"].notes == ["1 row(s) of erased keys left out"]
    assert project.rows("lake.thing", "id") == [(2,), (3,)]


def test_a_watermark_that_is_the_key_is_forgotten(project):
    rows = f"pa.table({{'id': [n for n in (1, {ADA}) if n >= (ctx.since or 0)]}})"
    project.write("crm.py", f"import pyarrow as pa\nclass Crm:\n    def read(self, ctx):\n        return {rows}\n")
    source = {"system": "crm", "object": "person", "incremental": {"column": "id"}}
    tables = {"person": {"source": source, "strategy": "scd1", "business_key": ["id"]}}
    project.pipeline({"systems": {"crm": {"type": "custom", "class": "crm.Crm"}}, "lake": {"tables": tables}})
    project.build()

    erase(project, "--key", f"id={ADA}")

    project.build()
    assert project.rows("lake.person", "id") == [(1,)]
    assert files_with(project.warehouse_bytes(), ADA) == []


def test_a_name_that_has_gone_to_another_column_erases_and_keeps_out_by_the_right_one(project):
    def load(text, key, **columns):
        both = {"source": {"system": "files", "object": "t"}, "columns": columns}
        check = {"name": "named", "expect": "n <> 'bad'", "on_fail": "drop"}
        keyed = both | {"strategy": "scd2", "business_key": [key], "checks": [check]}
        project.tables("csv", keyed=keyed, plain=both | {"strategy": "replace"})
        project.write("data/t.csv", text)
        project.build()

    load("id,n\n3,Cy\n1,bad\n2,bad\n", "id")
    erase(project, "--key", "id=3")
    load("id,n\n1,Ann\n2,Bob\n", "old_id", old_id={"renamed_from": "id"})
    reused = "old_id,id,n\n1,2,Ann\n2,1,Bob\n3,8,Cy\n4,3,Di\n"
    load(reused, "old_id")

    erase(project, "--key", "id=1")

    assert project.rows("lake.keyed__quarantine", "id") == [(1,)]
    assert project.rows("lake.keyed", "n") == project.rows("lake.plain", "n") == [("Ann",), ("Di",)]
    load(reused.replace("Ann", "Anne"), "old_id")
    assert project.rows("lake.keyed", "n") == [("Ann",), ("Anne",), ("Di",)]
    assert project.rows("lake.plain", "n") == [("Anne",), ("Di",)]
    erase(project, "--key", "id=3")
    load(reused, "old_id")
    assert project.rows("lake.plain", "n") == [("Ann",)]


def test_a_number_is_one_key_however_it_is_written_and_whatever_type_the_source_sends(project):
    numbers = ["0", "0.0000001", "1.5", "2.5", "100", "10"]
    sent = {
        "exact": pa.array(map(Decimal, numbers), pa.decimal128(38, 10)),
        "double": pa.array([0, 1.5, 2.5, 100, 10], pa.float64()),
        "text": pa.array(["0", "1.500", "2.5", "100", "10"]),
    }
    table = {"strategy": "scd2", "business_key": ["id"], "columns": {"id": {"type": "decimal(38,10)"}}}
    project.tables(**dict.fromkeys(sent, table), code={"strategy": "replace"})
    project.write("data/code.parquet", [{"id": "1.5"}, {"id": "1.50"}])

    def load(n):
        for name, ids in sent.items():
            project.write(f"data/{name}.parquet", pa.table({"id": ids, "n": [n] * len(ids)}))
        project.build()

    load(1)
    said = erase(project, *(f"--key=id={key}" for key in ("0", "0.0000001", "1.50", "100")))
    load(2)

    assert "match no row" not in said
    assert [project.rows(f"lake.{name}", "id", "n") for name in sent] == [[(2.5, 1), (2.5, 2), (10, 1), (10, 2)]] * 3
    assert project.rows("lake.code", "id") == [("1.5",)]


def test_a_float_is_erased_as_programs_print_it(project):
    project.tables(reading={"strategy": "append"})
    numbers = [-0.0, 1e-07, 1e16, 1e20]
    project.write("data/reading.parquet", [{"id": number} for number in [*numbers, 2.5]])
    project.build()

    erase(project, *(f"--key=id={number}" for number in numbers))

    assert project.rows("lake.reading", "id") == [(2.5,)]


def test_hashes_of_format_2_keep_out_a_decimal_of_a_column_that_is_renamed_later(project):
    digests = [hashlib.sha256(f"salt{text}".encode()).hexdigest() for text in ("7.50", "8")]
    stored = {"salt": "salt", "keys": [{"columns": ["id"], "sha256": digests}]}
    project.write("warehouse/_meta/erased/lake/thing/0123456789ab.json", json.dumps(stored))
    project.tables(thing={"strategy": "replace", "columns": {"code": {"renamed_from": "id"}}})
    project.write("data/thing.parquet", [{"code": Decimal(text)} for text in ("7.50", "8.00", "7.05")])

    project.build()

    assert project.rows("lake.thing", "code") == [(Decimal("7.05"),)]


def test_an_import_leaves_out_all_versions_of_a_key_that_was_erased_before_or_beside_it(project, monkeypatch):
    project.tables("csv", other={"strategy": "replace"}, person={"strategy": "scd2", "business_key": ["id"]})
    for name in ("other", "person"):
        project.write(f"data/{name}.csv", "id,email\n2,bo@x.example\n")
    project.build(select="other")
    versions = [
        "1,ada@old.example,2024-01-01,2024-02-01",
        "1,ada@new.example,2024-02-01,",
        "2,bo@x.example,2024-01-01,",
    ]
    history = project.write("history.csv", "\n".join(["id,email,f,t", *versions]))
    command = ("import", "person", "--from", history, "--valid-from", "f", "--valid-to", "t")
    monkeypatch.setattr("click.confirm", lambda *_, **__: bool(erase(project, *KEY)))

    assert "Keys were erased from lake.person since" in project.invoke(*command).stderr

    assert "2 row(s) of erased keys left out" in project.invoke(*command, "--yes").stdout
    assert project.rows("lake.person", "id") == [(2,)]

    project.write("data/person.csv", "id,email\n1,ada@third.example\n2,bo@x.example\n")
    project.build(select="person")
    assert project.rows("lake.person", "id") == [(2,)]


@pytest.fixture
def family(project):
    """Gives a function that declares a parent, a child that appends its changes, and one computed in slices."""

    def declare(name="parent", **keys):
        project.write("child.sql", f"select id as code, n from lake.{name}")
        parent = {"strategy": "scd1", "business_key": ["id"], "source": {"system": "files", "object": "parent"}}
        child = {"logic": "child.sql", "depends_on": "auto"}
        log, copy = child | {"strategy": "append", "incremental": [name]}, child | {"strategy": "replace"}
        project.tables("csv", **{name: parent | keys}, log=log, copy=copy)

    declare()
    project.write("data/parent.csv", "id,n\n1,a\n2,b\n3,c\n4,d\n")
    project.build()
    return declare


def test_an_erasure_is_no_change_that_a_child_must_take_in_before_the_next(project, family, monkeypatch):
    def die(*_):
        raise Killed

    erase(project, "--key", "id=1", "--select", "parent")
    project.build(select="copy")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("pipetree_assets.table.upkeep.purge.purge", die)
        erase(project, "--key", "id=2", "--select", "parent")
    erase(project, "--key", "id=2", "--select", "parent")
    project.write("data/parent.csv", "id,n\n3,c\n4,e\n")
    project.build()

    assert project.rows("lake.log", "n") == [("a",), ("b",), ("c",), ("d",), ("e",)]
    assert project.rows("lake.copy", "n") == [("c",), ("e",)]


def test_a_child_that_is_behind_stops_an_erasure_while_its_parent_is_being_renamed(project, family):
    project.write("data/parent.csv", "id,n\n2,x\n")
    project.build(select="parent")
    family("heir", renamed_from="lake.parent")

    assert "--select lake.heir,lake.log" in project.invoke("erase", "--key", "id=1", "--yes").stderr

    project.build(select="lake.heir,lake.log")
    assert project.rows("lake.log", "n") == [("a",), ("b",), ("c",), ("d",), ("x",)]


def test_a_child_tells_another_programs_write_from_one_to_the_table_that_was_dropped(project, family):
    project.delta("lake.parent").delete("id = 3")
    project.build(select="copy")
    assert project.invoke("drop", "parent", "--yes").exit_code == 0
    project.write("data/parent.csv", "id,n\n1,x\n3,y\n")
    project.build(select="parent")
    project.delta("lake.parent").delete("id = 3")

    project.build(select="copy")

    assert project.rows("lake.copy", "code", "n") == [(1, "x")]


@pytest.mark.parametrize("runs_between", [False, True])
def test_a_key_that_is_let_in_again_returns_to_a_table_that_is_computed_in_slices(project, family, runs_between):
    erase(project, "--key", "code=1", "--select", "copy")
    if runs_between:
        project.write("data/parent.csv", "id,n\n2,x\n")
        project.build()
    shutil.rmtree(project.warehouse / "_meta/erased")
    project.write("data/parent.csv", "id,n\n2,y\n")

    project.build()

    assert project.rows("lake.copy", "n") == [("a",), ("c",), ("d",), ("y",)]


def test_a_key_may_name_its_table(project):
    names = ("customer", "currency", "sale")
    project.tables("csv", **dict.fromkeys(names, {"strategy": "replace"}))
    for name in names:
        project.write(f"data/{name}.csv", "id,n\n3,a\n4,b\n")
    project.build()
    for wrong in (["--key", "custmer.id=3"], ["--key", "customer.id=3", "--select", "sale"]):
        assert project.invoke("erase", "--yes", *wrong).exit_code == 2

    said = erase(project, "--key", "customer.id=3", "--key", "lake.sale.id=4")

    assert "Not selected, though they have the column: lake.currency." in said
    project.build(init=True)
    assert [project.rows(f"lake.{name}", "id") for name in names] == [[(4,)], [(3,), (4,)], [(3,)]]
