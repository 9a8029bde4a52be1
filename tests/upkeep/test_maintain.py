import shutil
import subprocess
import threading
from contextlib import nullcontext
from random import Random

import pytest

from pipetree_assets.commands.maintenance import maintain
from pipetree_assets.graph.dependencies import load_graph
from pipetree_assets.logic.settings import settle
from pipetree_assets.orchestration.spark_session import open_platform
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.warehouse import Warehouse
from tests.conftest import require
from tests.support import mixed
from tests.support.project import Project


def files(project, folder):
    found = (project.warehouse / folder).rglob("*")
    return [path for path in found if path.is_file() and not {"_delta_log", "_committed"} & set(path.parts)]


@pytest.mark.long
def test_150_one_row_loads_end_in_few_files_and_the_second_time_writes_nothing(project):
    project.tables("csv", log={"strategy": "append"})
    for number in range(150):
        project.write("data/log.csv", f"n\n{number}\n")
        project.build()
    # Of the run log go 150 files, and the published states from before, between and after the runs.
    assert "150 file(s) compacted, 301 deleted" in project.invoke("maintain", "--retain-days", 0).stdout
    folders = ("lake/log", "_meta/pipeline_run_log", "_meta/state", "_meta/published")
    assert [len(files(project, folder)) for folder in folders] == [1, 1, 1, 1]
    before = project.warehouse_bytes()
    assert project.invoke("maintain", "--retain-days", 0).stdout.count("nothing to do") == 2
    assert project.warehouse_bytes() == before
    project.write("data/log.csv", "n\n150\n")
    project.build()
    assert project.rows("lake.log", "n") == [(number,) for number in range(151)]


def test_it_clears_what_nothing_refers_to_and_triggers_no_rebuild(project):
    mixed.set_up(project)
    for number in range(3):
        mixed.deliver(project, number)
        project.build()
    before = mixed.contents(project)
    leftovers = [
        "_meta/staging/lake/sales/v9-ab/x.parquet",
        "_meta/state/lake/client/7.json",
        "lake/sales/v9-ab/x.parquet#1",
    ]
    leftovers = [project.write(f"warehouse/{path}", b"of a killed run") for path in leftovers]
    old_files = set(files(project, "lake/price"))

    assert project.invoke("maintain").exit_code == 0

    assert not any(path.exists() for path in leftovers)
    assert old_files <= set(files(project, "lake/price"))
    assert project.invoke("maintain", "--retain-days", 0).exit_code == 0
    assert len(files(project, "lake/price")) == 1
    assert sorted(path.suffix for path in files(project, "_meta/state/lake/client")) == [".json", ".parquet"]
    assert mixed.contents(project) == before
    assert all(result.up_to_date for result in project.build().values())


@pytest.mark.parametrize("has_locks", [True, False], ids=["on a disk", "as in an object store"])
@pytest.mark.long
def test_beside_a_running_pipeline_it_loses_nothing(project, tmp_path_factory, monkeypatch, has_locks):
    undisturbed = Project(tmp_path_factory.mktemp("undisturbed"))
    for each in (project, undisturbed):
        mixed.set_up(each)
    for number in range(3):
        mixed.deliver(undisturbed, number)
        undisturbed.build()
    if not has_locks:
        monkeypatch.setattr(Warehouse, "turn", lambda *_: nullcontext(False))
    commit, one_at_a_time, errors = DeltaLog.commit, threading.Lock(), []

    def maintain_before_commit(log, change):
        """The worst moment: the files are written and nothing lists them yet."""
        if change.operation == "OPTIMIZE" or not one_at_a_time.acquire(blocking=False):
            return commit(log, change)
        beside = threading.Thread(target=maintain_once)
        beside.start()
        beside.join(0.2 if has_locks else None)
        return commit(log, change)

    def maintain_once():
        platform = open_platform(settle(project.folder))
        errors.extend(outcome.error for outcome in maintain(load_graph(project.config), platform, mixed.TABLES, 0))
        one_at_a_time.release()

    monkeypatch.setattr(DeltaLog, "commit", maintain_before_commit)
    for number in range(3):
        mixed.deliver(project, number)
        project.build()
    with one_at_a_time:
        assert errors
        assert not any(errors)
        assert mixed.contents(project) == mixed.contents(undisturbed)


def test_children_see_nan_after_compaction_and_in_a_dry_run(project):
    nans = {"logic": "nans.sql", "depends_on": "auto", "strategy": "replace"}
    project.tables(log={"strategy": "append"}, nans=nans)
    project.write("nans.sql", "select x from log where isnan(x)")
    delivery = project.write("data/log.parquet", [{"x": 1.0}, {"x": float("nan")}])
    project.build()
    delivery.touch()
    assert project.build(dry_run=True)["lake.nans"].rows_inserted == 2
    project.build()
    assert "2 file(s) compacted" in project.invoke("maintain").stdout
    delivery.touch()
    assert project.build()["lake.nans"].rows_inserted == 3


def test_on_a_full_disk_it_frees_what_it_can(project):
    private_mounts = ["unshare", "--map-root-user", "--mount"]
    can_mount = shutil.which("unshare") and not subprocess.run([*private_mounts, "true"]).returncode
    require(can_mount, "needs Linux's mount namespaces")
    project.tables(a={"strategy": "replace"})
    for seed in range(3):
        project.write("data/a.parquet", [{"v": Random(seed).randbytes(20_000)}])
        project.build()
    script = """
        here=$1; disk=$1/disk; shift; mkdir $disk; mount -t tmpfs -o size=1m none $disk; cp -r $here/warehouse/. $disk
        cat /dev/zero > $disk/filler 2>/dev/null
        "$@" --warehouse $disk; code=$?
        rm -r $here/warehouse; cp -r $disk $here/warehouse; exit $code
    """
    line = [*private_mounts, "sh", "-c", script, "sh", project.folder]
    done = subprocess.run(
        [*line, *project.command_line("maintain", "--retain-days", 0)], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "") and "no room to compact" in done.stdout
    assert len(files(project, "lake/a")) == 1
    assert project.rows("lake.a") == [{"v": Random(2).randbytes(20_000)}]
