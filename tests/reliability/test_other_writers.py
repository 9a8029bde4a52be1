"""Delta's protocol lets other programs do things to a table that must neither break it nor go unheeded."""

import json
import os
import shutil
import time
from contextlib import nullcontext
from datetime import UTC, datetime

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from pipetree_assets.table import clock
from pipetree_assets.table.log import delta_log
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.upkeep.restore import Restore
from pipetree_assets.table.warehouse import Warehouse

KEYED = {"strategy": "scd1", "business_key": ["k"]}
COPY = {"logic": "copy.sql", "depends_on": "auto", "strategy": "replace"}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("pipetree_assets.orchestration.step._FIRST_WAIT_SECONDS", 0.01)


def load(project, *lines, **options):
    project.write("data/item.csv", "\n".join(["k,v", *lines]) + "\n")
    return project.run(**options).results["lake.item"]


def log_folder(project):
    return project.warehouse / "lake/item/_delta_log"


def alter_column(project, operation, **change):
    """The entry that Spark writes for ALTER TABLE on the column `v`."""
    entries = sorted(log_folder(project).glob("*.json"))
    actions = [json.loads(line) for entry in entries for line in entry.read_text().splitlines()]
    metadata = [action["metaData"] for action in actions if "metaData" in action][-1]
    schema = json.loads(metadata["schemaString"])
    next(field for field in schema["fields"] if field["name"] == "v").update(change)
    info = {"commitInfo": {"timestamp": int(time.time() * 1000), "operation": operation}}
    lines = [info, {"metaData": metadata | {"schemaString": json.dumps(schema)}}]
    (log_folder(project) / f"{len(entries):020d}.json").write_text("".join(json.dumps(line) + "\n" for line in lines))


def checkpoint_without_transactions(project):
    """What Spark writes once `delta.setTransactionRetentionDuration` has passed."""
    project.delta("lake.item").create_checkpoint()
    (file,) = log_folder(project).glob("*.checkpoint.parquet")
    actions = pq.read_table(file)
    pq.write_table(actions.filter(pc.field("txn").is_null()), file)
    (log_folder(project) / "_last_checkpoint").unlink()
    assert project.delta("lake.item").transaction_version("pipetree.state") is None


@pytest.mark.parametrize("entries", ["kept", "expired"])
def test_the_state_and_the_high_water_mark_outlive_their_transactions(project, entries):
    project.tables(
        "csv", item=KEYED | {"surrogate_key": "sk", "merge": {"delete_when": "v = 0", "delete_mode": "hard"}}
    )
    load(project, "1,1", "2,1")
    project.delta("lake.item").alter.set_table_properties({"delta.setTransactionRetentionDuration": "interval 1 days"})
    load(project, "2,0")
    (log_folder(project) / f"{3:020d}.json").write_text('{"commitInfo": {"timestamp": 1, "operation": "VACUUM END"}}\n')
    checkpoint_without_transactions(project)
    if entries == "expired":
        for entry in sorted(log_folder(project).glob("*.json"))[:3]:
            entry.unlink()
    assert project.invoke("maintain", "--retain-days", 0).exit_code == 0

    result = load(project, "3,1")

    assert (result.error_message, result.notes) == (None, [])
    assert project.rows("lake.item", "sk", "k") == [(1, 1), (3, 3)]


def test_constraints_are_enforced_and_kept_and_rebuild_no_child(project):
    project.tables("csv", item=KEYED, copy=COPY)
    project.write("copy.sql", "select k, v from item")
    load(project, "1,a")
    invariant = json.dumps({"expression": {"expression": "length(v) < 3"}})
    alter_column(project, "CHANGE COLUMN", nullable=False, metadata={"delta.invariants": invariant, "comment": "Code"})
    assert [(result.up_to_date, result.notes) for result in project.build().values()] == [(True, [])] * 2

    assert "1 row(s) break NOT NULL on `v`" in load(project, "2,", "3,b").error_message
    assert "1 row(s) break the invariant `length(v) < 3`" in load(project, "1,long", dry_run=True).error_message
    project.write("data/item.csv", "k,v,w\n1,b,x\n")
    project.build()

    field = project.delta("lake.item").schema().fields[1]
    assert (field.nullable, field.metadata) == (False, {"delta.invariants": invariant, "comment": "Code"})
    assert project.rows("lake.copy") == [{"k": 1, "v": "b"}]
    assert load(project, "1,b").version_after == project.version("lake.item") == 2


def test_rows_deleted_from_a_table_of_events_are_said_to_come_back(project):
    project.tables("csv", item=KEYED | {"merge": {"history": "sequence", "sequence_by": ["v"]}})
    load(project, "1,1", "2,1")
    project.delta("lake.item").delete("k = 1")
    assert "a key's next event undoes that change" in load(project, "2,2").notes[1]
    assert project.rows("lake.item", "k", "v") == [(2, 2)]
    load(project, "1,0")
    assert project.rows("lake.item", "k", "v") == [(1, 1), (2, 2)]


def test_a_run_does_not_take_the_commit_of_one_from_the_same_millisecond_for_its_own(project, monkeypatch):
    project.tables("csv", item={"strategy": "append"})
    monkeypatch.setattr(Warehouse, "turn", lambda *_: nullcontext(False))
    now = clock.now()
    monkeypatch.setattr(clock, "to_stamp", lambda moment: now)
    commit = DeltaLog.commit

    def let_another_run_win(log, change):
        monkeypatch.setattr(DeltaLog, "commit", commit)
        load(project, "1,theirs")
        project.write("data/item.csv", "k,v\n2,ours\n")
        return commit(log, change)

    monkeypatch.setattr(DeltaLog, "commit", let_another_run_win)
    assert load(project, "2,ours").attempts == 2
    assert project.rows("lake.item", "v", "_execution_id") == [("ours", now), ("theirs", now)]


@pytest.mark.parametrize("loads_before", [0, 1])
def test_maintain_on_a_host_with_locks_of_its_own_takes_no_file_from_a_commit(project, monkeypatch, loads_before):
    project.tables("csv", item={"strategy": "append"})
    for _ in range(loads_before):
        load(project, "1,a")
    monkeypatch.setattr(Warehouse, "turn", lambda *_: nullcontext(True))
    commit = DeltaLog.commit

    def maintain_first(log, change):
        monkeypatch.setattr(DeltaLog, "commit", commit)
        assert project.invoke("maintain", "--retain-days", 0).exit_code == 0
        return commit(log, change)

    monkeypatch.setattr(DeltaLog, "commit", maintain_first)
    assert load(project, "2,b").error_message is None
    assert project.rows("lake.item", "k") == [(1,), (2,)][1 - loads_before :]


def test_a_parent_whose_state_is_cleared_away_just_as_it_is_opened_is_opened_again(project, monkeypatch):
    project.tables("csv", item=KEYED, copy=COPY)
    project.write("copy.sql", "select k, v from item")
    load(project, "1,a", select=["item"])
    erasures = Warehouse.erasures

    def move_on_first(warehouse, fqn):
        if fqn == "lake.item":
            monkeypatch.setattr(Warehouse, "erasures", erasures)
            load(project, "1,b", select=["item"])
            assert project.invoke("maintain", "--select", "item", "--retain-days", 0).exit_code == 0
        return erasures(warehouse, fqn)

    monkeypatch.setattr(Warehouse, "erasures", move_on_first)
    project.build(select=["copy"])
    assert project.rows("lake.copy", "v") == [("b",)]


def test_a_rollback_takes_no_file_that_maintain_is_about_to_delete(project, monkeypatch):
    project.tables("csv", item=KEYED)
    load(project, "1,a")
    bad = load(project, "1,b")._execution_id
    backup = shutil.copytree(project.warehouse, project.folder / "backup")
    monkeypatch.setattr(Warehouse, "turn", lambda *_: nullcontext(True))
    apply = Restore.apply

    def maintain_first(*arguments):
        project.invoke("maintain", "--retain-days", 0)
        return apply(*arguments)

    monkeypatch.setattr(Restore, "apply", maintain_first)
    overtaken = project.invoke("rollback", bad, "--yes")
    assert overtaken.exit_code == 1 and "run the command again" in overtaken.stderr
    # The moment at which the vacuum has committed, and has yet to delete.
    shutil.copytree(backup, project.warehouse, dirs_exist_ok=True)
    assert "have been vacuumed" in project.invoke("rollback", bad, "--yes").stderr
    assert project.rows("lake.item", "v") == [("b",)]


def test_old_log_entries_expire_unless_rollback_needs_them(project, monkeypatch):
    monkeypatch.setattr(delta_log, "_CHECKPOINT_EVERY", 2)
    project.tables("csv", item=KEYED)
    runs = [load(project, f"1,{number}")._execution_id for number in range(6)]

    def versions():
        return sorted(int(entry.stem) for entry in log_folder(project).glob("*.json"))

    project.invoke("maintain", "--retain-days", 1)
    assert versions() == [*range(6)]
    for entry in sorted(log_folder(project).glob("*.json"))[:5]:
        info, *others = entry.read_text().splitlines(True)
        then = time.time() - 40 * 86400
        aged = json.loads(info)["commitInfo"] | {"timestamp": int(then * 1000)}
        entry.write_text("".join([json.dumps({"commitInfo": aged}) + "\n", *others]))
        os.utime(entry, (then, then))
    project.invoke("maintain", "--retain-days", 50)
    assert versions() == [*range(6)]

    assert "file(s) of the log expired" in project.invoke("maintain").stdout

    assert versions()[0] == 4
    assert project.build()["lake.item"].up_to_date
    assert project.invoke("rollback", runs[5], "--yes").exit_code == 0
    assert project.rows("lake.item", "v") == [(4,)]


def test_a_log_with_protected_checkpoints_is_only_ever_deleted_up_to_their_boundary(project, monkeypatch):
    monkeypatch.setattr(delta_log, "_CHECKPOINT_EVERY", 2)
    project.tables("csv", item=KEYED)
    for number in range(3):
        load(project, f"1,{number}", "2,0")
    # What Spark leaves after DROP FEATURE v2Checkpoint, with the change data feed switched on and off before.
    features = ["appendOnly", "invariants", "changeDataFeed", "checkpointProtection"]
    protocol = {"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": features}}
    first = map(json.loads, (log_folder(project) / f"{0:020d}.json").read_text().splitlines())
    metadata = next(action for action in first if "metaData" in action)
    metadata["metaData"]["configuration"] |= {
        "delta.requireCheckpointProtectionBeforeVersion": "4",
        "delta.enableChangeDataFeed": "false",
        "delta.logRetentionDuration": "interval 0 seconds",
    }
    actions = [{"commitInfo": {"timestamp": 1, "operation": "DROP FEATURE"}}, protocol, metadata]
    (log_folder(project) / f"{3:020d}.json").write_text("".join(json.dumps(action) + "\n" for action in actions))
    sidecar = project.write("warehouse/lake/item/_delta_log/_sidecars/3a0d65cd.parquet", b"statistics")

    def versions():
        return sorted({int(file.name[:20]) for file in log_folder(project).glob("0*")})

    assert project.invoke("maintain", "--retain-days", 0).exit_code == 0
    assert versions() == [0, 1, 2, 3, 4] and sidecar.exists()
    copy = shutil.copytree(project.warehouse, project.folder / "copy")

    assert load(project, "1,3").error_message is None
    assert project.invoke("maintain", "--retain-days", 0).exit_code == 0
    assert versions()[0] == 4 and not sidecar.exists()

    shutil.rmtree(project.warehouse)
    copy.rename(project.warehouse)
    assert project.invoke("erase", "--key", "k=2", "--yes").exit_code == 0
    assert versions() == [5] and not sidecar.exists()
    assert project.rows("lake.item", "k", "v") == [(1, 2)]
    assert "checkpointProtection" in project.delta("lake.item").protocol().writer_features


def test_what_another_programs_restore_takes_away_is_delivered_again(project):
    project.pipeline("""
        systems: {shop: {type: csv, path: "in/*.csv"}}
        lake:
          tables:
            log: {source: {system: shop, object: log}, strategy: append}
            lost: {source: {system: shop, object: log}, strategy: append}
            copy: {logic: copy.sql, depends_on: auto, strategy: append, incremental: [log]}
    """)
    project.write("copy.sql", "select k from log where not _is_deleted")
    project.write("in/1.csv", "k\n1\n")
    project.build()
    between, [first_state] = datetime.now(UTC), project.warehouse.glob("_meta/**/lost/[0-9]*.json")
    project.write("in/2.csv", "k\n2\n")
    project.build()
    for name, target in {"log": 0, "copy": between, "lost": 0}.items():
        project.delta(f"lake.{name}").restore(target)
    first_state.unlink()
    assert project.invoke("maintain", "--retain-days", "0", "--select", "log").exit_code == 0
    assert "Restore it to version 1." in project.run().results["lake.lost"].error_message
    project.delta("lake.lost").restore(1)
    project.build()
    assert [project.rows(f"lake.{name}", "k") for name in ("log", "copy", "lost")] == [[(1,), (2,)]] * 3
