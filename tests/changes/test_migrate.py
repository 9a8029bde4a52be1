"""`pipetree migrate`."""

from datetime import UTC, date, datetime

import pytest

SCD2 = {"strategy": "scd2", "business_key": ["id"], "merge": {"snapshot": True}}
VERSIONS = ["id", "zip", "_valid_from", "_valid_to", "_is_deleted", "_inserted_at", "_updated_at", "_execution_id"]


def load(project, text):
    project.write("data/t.csv", text)
    return project.run().results["lake.t"]


def migrate(project, table, *flags):
    project.tables("csv", t=table)
    return project.invoke("migrate", *(flags or ["--yes"]))


def migrated(project, table):
    outcome = migrate(project, table)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


@pytest.fixture
def history(project):
    """Key 1 has moved, 2 is deleted, and 3 has taken 2's mail address."""
    project.tables("csv", t=SCD2)
    load(project, "id,zip,mail\n1,1000,a\n2,2000,b\n")
    load(project, "id,zip,mail\n1,1001,a\n3,1001,b\n")
    return project


def test_a_postcode_becomes_text_and_keeps_every_version(history):
    before = history.rows("lake.t", *VERSIONS)
    delivery = "id,zip,mail\n1,1001,a\n3,SW1A,b\n"
    assert "`columns: {zip: {type: string}}`, and run `pipetree migrate" in load(history, delivery).error_message
    table, stored = SCD2 | {"columns": {"zip": {"type": "string"}}}, history.version("lake.t")
    assert "changes `zip` from bigint to string" in migrate(history, table, "--dry-run").stdout
    assert history.invoke("migrate", input="n\n").exit_code == 1
    assert "is stored as bigint, and its file now says string" in load(history, delivery).error_message

    run = migrated(history, table).split("as run ")[1].split(".")[0]
    assert history.version("lake.t") == stored + 1
    assert history.rows("lake.t", *VERSIONS) == [(key, str(code), *rest) for key, code, *rest in before]
    assert (int(run), 4) in history.rows("_meta.pipeline_run_log", "_execution_id", "rows_updated")
    assert "Nothing to migrate" in migrated(history, table)
    assert load(history, delivery).rows_inserted == 1

    refusal = migrate(history, SCD2 | {"columns": {"zip": {"type": "int"}}}).stderr
    assert "1 row(s) would lose their value by changing `zip` from string to int: (id=3, zip=SW1A)" in refusal
    assert history.invoke("rollback", run, "--yes", "--force").exit_code == 0
    assert history.rows("lake.t", *VERSIONS) == before


def test_surrogate_keys_come_stay_and_go(history):
    table = SCD2 | {"surrogate_key": "sk", "unknown_member": True}
    migrated(history, table)
    numbered = [(-1, -1, None), (1, 1, 1000), (2, 1, 1001), (3, 2, 2000), (4, 3, 1001)]
    assert history.rows("lake.t", "sk", "id", "zip") == numbered

    table |= {"surrogate_key": "key", "columns": {"id": {"type": "string"}, "mail": {"drop": True}}}
    assert "LOSES the column `mail`" in migrated(history, table)
    assert load(history, "id,zip,mail\n1,1001,z\n3,1001,z\n4,4000,z\n").notes == []
    assert [tuple(row.values()) for row in history.rows("lake.t")] == [
        (key, str(id) if id > 0 else None, code) for key, id, code in [*numbered, (5, 4, 4000)]
    ]
    assert "LOSES the surrogate key `key`" in migrated(history, table | {"surrogate_key": None})


def test_a_new_key_must_be_unique_among_the_live_rows(history):
    refusal = migrate(history, SCD2 | {"business_key": ["zip"]}).stderr
    assert "2 row(s) share the new key: (id=1, zip=1001), (id=3, zip=1001)" in refusal
    assert "Did you mean `mail`?" in migrate(history, SCD2 | {"business_key": ["email"]}).stderr

    before = history.rows("lake.t", *VERSIONS)
    assert "LOSES" not in migrated(history, SCD2 | {"business_key": ["mail"]})
    assert history.rows("lake.t", *VERSIONS) == before
    result = load(history, "id,zip,mail\n9,1001,a\n3,1001,b\n")
    assert (result.rows_inserted, result.rows_updated, result.rows_deleted) == (1, 1, 0)


def test_scd2_becomes_scd1_and_back(history):
    assert "LOSES 1 earlier version(s)" in migrated(history, SCD2 | {"strategy": "scd1"})
    rows = history.rows("lake.t", "id", "zip", "_is_deleted", "_inserted_at", "_updated_at")
    assert [row[:3] for row in rows] == [(1, 1001, False), (2, 2000, True), (3, 1001, False)]
    assert history.build()["lake.t"].rows_written == 0

    assert "LOSES" not in migrated(history, SCD2)
    assert history.rows("lake.t", "id", "_valid_from", "_valid_to", "_is_current") == [
        (key, inserted, updated if is_deleted else None, not is_deleted)
        for key, _, is_deleted, inserted, updated in rows
    ]
    assert history.build()["lake.t"].rows_written == 0


def test_arrival_becomes_sequence_and_takes_late_events(project):
    def table(strategy="scd2", **merge):
        options = {"sequence_by": ["at"], "delete_when": "city = 'gone'", **merge}
        return {"strategy": strategy, "business_key": ["id"], "surrogate_key": "sk", "merge": options}

    project.tables("csv", t=table())
    for rows in ["1,10,Oslo\n2,10,Rome", "1,20,Oslo\n2,15,gone", "1,30,Bern"]:
        load(project, f"id,at,city\n{rows}\n")
    assert "LOSES 1 row(s) that the events don't give" in migrated(project, table(history="sequence"))
    load(project, "id,at,city\n1,15,Riga\n")
    versions = [
        (1, 10, 15, "Oslo"),
        (1, 15, 20, "Riga"),
        (1, 20, 30, "Oslo"),
        (1, 30, None, "Bern"),
        (2, 10, 11, "Rome"),
    ]
    assert project.rows("lake.t", "id", "_valid_from", "_valid_to", "city") == versions
    assert {(1, "Oslo"), (2, "Rome"), (4, "Bern")} < set(project.rows("lake.t", "sk", "city"))

    migrated(project, table("scd1", history="sequence"))
    assert project.rows("lake.t", "sk", "at", "_is_deleted") == [(2, 11, True), (4, 30, False)]
    migrated(project, table(history="sequence", valid_from="at * 2"))
    assert project.rows("lake.t", "id", "_valid_from", "city") == [(key, at * 2, city) for key, at, _, city in versions]
    assert (4, "Bern") in project.rows("lake.t", "sk", "city")

    assert "LOSES the remembered events" in migrated(project, table())
    spans = [row[1:] for row in project.rows("lake.t", "at", "id", "_valid_from", "_valid_to") if row[1] == 1]
    assert [end for _, _, end in spans] == [start for _, start, _ in spans[1:]] + [None]
    assert load(project, "id,at,city\n1,30,Bern\n").rows_written == 0

    load(project, "id,at,city\n1,30,Wien\n")
    assert "2 row(s) share their key and sequence: (id=1, at=30)" in migrate(project, table(history="sequence")).stderr


def test_history_goes_to_dates_and_back_and_first_versions_to_the_beginning(history):
    def declare(**merge):
        table = SCD2 | {"source": {"system": "files", "object": "t"}, "merge": {"snapshot": True, **merge}}
        system = {"type": "csv", "path": "data/{date}.csv" if merge.get("history") else "data/t.csv"}
        history.pipeline({"systems": {"files": system}, "lake": {"tables": {"t": table}}})
        assert history.invoke("migrate", "--yes").exit_code == 0
        return history.rows("lake.t", "id", "zip", "_valid_from")

    before = history.rows("lake.t", "id", "zip", "_valid_from")
    assert [start for *_, start in declare(first_version="beginning_of_time")] == [101000000000, before[1][2]] + [
        101000000000
    ] * 2
    assert declare() == before
    days = [datetime.strptime(str(start)[:6], "%y%m%d").replace(tzinfo=UTC).date() for *_, start in before]
    assert [start for *_, start in declare(history="dated")] == days
    assert [start for *_, start in declare()] == [start // 10**9 * 10**9 for *_, start in before]

    declare(history="dated")
    history.write("data/2068-01-01.csv", "id,zip,mail\n1,1001,a\n3,3000,b\n")
    that_day = {"run_mode": "range", "start_date": "2068-01-01", "end_date": "2068-01-01"}
    assert history.build(run_options=that_day)["lake.t"].rows_inserted == 1
    assert (3, 3000, date(2068, 1, 1)) in declare(history="dated", first_version="beginning_of_time")


def test_appended_rows_are_sorted_into_days_that_stay(project):
    project.tables("csv", t={"strategy": "append"})
    load(project, "at,n\n2026-03-01 10:00:00,1\n2026-03-02 10:00:00,2\n")
    table = {"strategy": "replace", "partition_by": "day", "partition_expr": "to_date(at)"}
    assert "sorts the rows into 2 day(s)" in migrated(project, table)
    assert project.delta("lake.t").metadata().partition_columns == ["day"]
    assert load(project, "at,n\n2026-03-02 11:00:00,3\n").partitions == ["2026-03-02"]

    migrated(project, table | {"columns": {"n": {"type": "string"}}})
    assert project.rows("lake.t", "day", "n") == [(date(2026, 3, 1), "1"), (date(2026, 3, 2), "3")]
    assert "LOSES, in the next run" in migrated(project, {"strategy": "replace"})
    assert project.rows("lake.t", "day", "n") == [(date(2026, 3, 1), "1"), (date(2026, 3, 2), "3")]


@pytest.mark.parametrize("history", ["arrival", "sequence"])
def test_a_value_that_was_superseded_does_not_come_alive_as_a_new_key(project, history):
    def table(strategy, key):
        return {"strategy": strategy, "business_key": [key], "merge": {"sequence_by": ["at"], "history": history}}

    project.tables("csv", t=table("scd2", "id"))
    load(project, "id,mail,at\n1,old,2026-01-01\n")
    load(project, "id,mail,at\n1,new,2026-02-01\n")
    assert "1 old version(s) have no next one under their new key" in migrated(project, table("scd2", "mail"))
    assert project.rows("lake.t", "mail", "_is_current", "_is_deleted") == [("new", True, False), ("old", False, True)]
    migrated(project, table("scd1", "mail"))
    assert project.rows("lake.t", "mail", "_is_deleted") == [("new", False), ("old", True)]


def test_versions_that_meet_under_a_new_key_are_counted(history):
    load(history, "id,zip,mail\n1,1001,a\n3,1001,b\n5,5000,a\n")
    load(history, "id,zip,mail\n1,1001,a\n3,1001,b\n")
    assert "1 version(s) overlap another of their new key" in migrated(history, SCD2 | {"business_key": ["mail"]})


def test_a_type_that_may_respell_an_erased_key_is_named(project):
    project.tables("csv", t=SCD2)
    load(project, "id,zip\n007,1\n2,2\n")
    assert project.invoke("erase", "--key", "id=007", "--yes").exit_code == 0
    assert "erase again" in migrated(project, SCD2 | {"columns": {"id": {"type": "int"}}})


@pytest.mark.parametrize("also", [{}, {"valid_from": "n * 2"}])
def test_versions_that_only_a_dropped_column_told_apart_keep_their_surrogate_keys(project, also):
    merge = {"history": "sequence", "sequence_by": ["n"], "delete_when": "zip = 0", "on_tie": "latest"}
    table = SCD2 | {"surrogate_key": "sk", "merge": merge | {"ignore_columns": ["seen"]}}
    project.tables("csv", t=table)
    load(project, "id,n,zip,fax,seen\n1,1,7,x,1\n1,3,7,y,2\n1,4,7,y,3\n1,6,8,y,4\n2,1,7,x,5\n2,3,7,y,6\n")
    before = project.rows("lake.t", "sk", "id", "n")
    assert before == [(1, 1, 1), (2, 1, 3), (3, 1, 6), (4, 2, 1), (5, 2, 3)]

    dropped = {"merge": merge | also, "columns": {"fax": {"drop": True}, "seen": {"drop": True}}}
    assert migrated(project, table | dropped).count("LOSES") == 2
    # Key 1 gets a late event and a new one, and key 2 a correction that the next run takes back.
    assert load(project, "id,n,zip\n1,2,7\n1,7,8\n2,3,9\n").rows_updated == 1
    assert load(project, "id,n,zip\n2,3,7\n").rows_updated == 1
    assert project.rows("lake.t", "sk", "id", "n") == before
