"""Trouble with the warehouse ends with a clear message, and every table whole."""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import nullcontext

import psutil
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from pipetree_assets import TransientError, merge
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.warehouse import Warehouse
from tests.conftest import require

pytestmark = pytest.mark.long


@pytest.fixture
def history(project):
    """Three versions of an scd2 table, and a fourth batch waiting."""
    item = {"strategy": "scd2", "business_key": ["k"], "surrogate_key": "sk"}
    project.tables("csv", item=item, copy={"logic": "copy.sql", "strategy": "replace", "all_rows": ["item"]})
    project.write("copy.sql", "select k, v from item")
    for value in "abc":
        project.write("data/item.csv", f"k,v\n1,{value}\n")
        project.build(select=["item"])
    project.write("data/item.csv", "k,v\n1,d\n")
    return project


def entry(project, version):
    return project.warehouse / f"lake/item/_delta_log/{version:020d}.json"


def state_files(project):
    return list((project.warehouse / "_meta/state/lake/item").glob("*.json"))


DAMAGE = {
    "cut entry": (lambda p: entry(p, 2).write_bytes(entry(p, 2).read_bytes()[:-30]), "can't be read"),
    "entry cut at a line": (
        lambda p: entry(p, 2).write_text("".join(entry(p, 2).read_text().splitlines(True)[:2])),
        "can't be read",
    ),
    "empty entry": (lambda p: entry(p, 2).write_bytes(b""), "can't be read"),
    "gap": (lambda p: entry(p, 1).unlink(), "can't be read"),
    "no first entry": (lambda p: entry(p, 0).unlink(), "can't be read"),
    "no log": (lambda p: shutil.rmtree(entry(p, 0).parent), "holds files but no Delta log"),
    "no state": (lambda p: [path.unlink() for path in state_files(p)], "is missing. Restore it from a backup"),
    "bad state": (lambda p: [path.write_text("{") for path in state_files(p)], "is damaged"),
    "newer state": (
        lambda p: [path.write_text('{"format": 99}') for path in state_files(p)],
        "Upgrade pipetree-assets",
    ),
    "no data": (lambda p: [os.remove(path) for path in p.delta("lake.item").file_uris()], "is missing"),
    "feature": (
        lambda p: p.delta("lake.item").alter.set_table_properties({"delta.enableChangeDataFeed": "true"}),
        "Delta features that we do not write",
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_table_is_an_error_and_never_a_first_load(history, damage):
    harm, message = DAMAGE[damage]
    harm(history)
    before = {path: content for path, content in history.warehouse_bytes().items() if "item" in path.parts}
    results = history.run().results
    assert message in results["lake.item"].error_message
    assert (results["lake.item"].attempts, results["lake.copy"].status) == (1, "upstream_failed")
    history.invoke("maintain")
    assert {path: content for path, content in history.warehouse_bytes().items() if "item" in path.parts} == before


def test_a_parent_with_a_missing_file_is_not_read_as_empty(history):
    DAMAGE["no data"][0](history)
    result = history.run(select=["copy"]).results["lake.copy"]
    assert (result.status, result.attempts, history.exists("lake.copy")) == ("failed", 1, False)
    assert re.search(r"lake/item/\S+\.parquet not found", result.error_message)


def test_init_mends_a_lost_state_and_gives_no_surrogate_key_again(history):
    shutil.rmtree(history.warehouse / "_meta/state")
    history.build(init=True)
    assert history.rows("lake.item", "sk", "v") == [(4, "d")]


def test_a_table_of_one_version_that_lost_its_log_is_neither_loaded_over_nor_vacuumed(history):
    history.build(select=["copy"])
    file = history.delta("lake.copy").file_uris()[0]
    shutil.rmtree(history.warehouse / "lake/copy/_delta_log")
    assert "holds files but no Delta log" in history.run().results["lake.copy"].error_message
    assert (history.invoke("maintain").exit_code, os.path.exists(file)) == (1, True)


def test_someone_elses_delta_table_is_not_overwritten(project):
    project.tables("csv", item={"strategy": "replace"})
    project.write("data/item.csv", "k\n1\n")
    write_deltalake(project.warehouse / "lake/item", pa.table({"theirs": [1]}))
    assert "a Delta table that we did not write" in project.run().results["lake.item"].error_message
    assert project.version("lake.item") == 0


def test_a_run_that_loses_the_race_does_its_table_again(history, monkeypatch):
    monkeypatch.setattr(Warehouse, "turn", lambda *_: nullcontext(False))
    monkeypatch.setattr("pipetree_assets.orchestration.step._FIRST_WAIT_SECONDS", 0.01)
    commit = DeltaLog.commit

    def let_another_run_win(log, change):
        monkeypatch.setattr(DeltaLog, "commit", commit)
        history.write("data/item.csv", "k,v\n1,e\n")
        history.build(select=["item"])
        history.write("data/item.csv", "k,v\n1,d\n")
        return commit(log, change)

    monkeypatch.setattr(DeltaLog, "commit", let_another_run_win)
    assert history.build(select=["item"])["lake.item"].status == "retried→succeeded"
    assert history.rows("lake.item", "sk", "v", "_is_current")[2:] == [(3, "c", False), (4, "e", False), (5, "d", True)]


@pytest.mark.parametrize("attempts", [1, 2], ids=["found at once", "found by the next attempt"])
def test_a_commit_whose_answer_is_lost_is_not_made_twice(project, monkeypatch, attempts):
    project.tables("csv", item={"strategy": "append"})
    project.write("data/item.csv", "k\n1\n")
    create, info = LocalLocation.create, LocalLocation.info

    def create_and_time_out(location, content):
        create(location, content)
        if "item/_delta_log" in location.url:
            if attempts == 2:
                monkeypatch.setattr(LocalLocation, "info", time_out_once)
            raise TransientError("timed out")

    def time_out_once(location):
        monkeypatch.setattr(LocalLocation, "info", info)
        raise TransientError("timed out")

    monkeypatch.setattr(LocalLocation, "create", create_and_time_out)
    assert project.build()["lake.item"].attempts == attempts
    assert project.rows("lake.item") == [{"k": 1}]


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("cat /dev/zero > $disk/filler", "No space left on device"),
        ("mount -o remount,ro $disk", "Read-only file system"),
    ],
)
def test_a_full_or_read_only_disk(history, trouble, message):
    private_mounts = ["unshare", "--map-root-user", "--mount"]
    can_mount = shutil.which("unshare") and not subprocess.run([*private_mounts, "true"]).returncode
    require(can_mount, "needs Linux's mount namespaces")
    script = f"""
        disk=$1/disk; mkdir $disk; mount -t tmpfs -o size=1m none $disk; cp -r $1/warehouse/. $disk; here=$1; shift
        {trouble} 2>/dev/null
        "$@" --warehouse $disk; code=$?
        rm -r $here/warehouse; cp -r $disk $here/warehouse; exit $code
    """
    line = [*private_mounts, "sh", "-c", script, "sh", history.folder, *history.command_line("run")]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert message in done.stdout
    assert "WARNING The run log was not written" in done.stderr
    assert "Traceback" not in done.stdout + done.stderr
    assert history.version("lake.item") == 2
    history.build()
    assert history.rows("lake.copy", "v") == [("a",), ("b",), ("c",), ("d",)]


def test_ctrl_c_cancels_the_running_query(project):
    project.write(
        "endless.py", "open(__file__ + '.began', 'w').close()\nresult = spark.range(10**14).where('xxhash64(id) = 7')"
    )
    project.write("one.sql", "select 1 as n")
    logic = {"strategy": "replace", "logic": "one.sql"}
    project.tables(
        first=logic,
        endless=logic | {"logic": "endless.py", "depends_on": ["first"]},
        last=logic | {"depends_on": ["endless"]},
    )
    process = psutil.Popen(project.command_line("run"), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        while not (project.folder / "endless.py.began").exists():
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(0.5)
        assert process.children(recursive=True) == []
        process.send_signal(signal.SIGINT)
        digest, log = process.communicate(timeout=60)
    finally:
        if process.poll() is None:
            process.kill()
    assert process.returncode == 130
    assert "Traceback" not in digest + log
    assert project.rows("_meta.pipeline_run_log", "table_fqn", "status", "error_type") == [
        ("lake.endless", "failed", "Interrupted"),
        ("lake.first", "succeeded", None),
        ("lake.last", "upstream_failed", None),
    ]
    assert not project.exists("lake.endless")


def test_a_source_file_that_changes_after_the_guard_has_seen_it_is_read_again(project, monkeypatch):
    monkeypatch.setattr("pipetree_assets.orchestration.step._FIRST_WAIT_SECONDS", 0.01)
    project.tables(item={"strategy": "scd1", "business_key": ["k"], "merge": {"snapshot": True}})
    project.write("data/item.parquet", [{"k": key, "v": "old"} for key in range(10)])
    project.build()
    project.write("data/item.parquet", [{"k": key, "v": "new"} for key in range(10)])
    decide_write = merge.decide_write

    def cut_the_file_short(*arguments):
        project.write("data/item.parquet", [{"k": 0, "v": "new"}])
        return decide_write(*arguments)

    monkeypatch.setattr(merge, "decide_write", cut_the_file_short)
    result = project.run().results["lake.item"]
    assert (result.attempts, result.error_type, project.version("lake.item")) == (2, "SnapshotGuardError", 0)
