"""A `delta` source is read only for its changed keys, and gives the table of a twin that reads everything."""

import random
import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyroaring import BitMap64

from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.log.deleted_rows import with_vectors
from pipetree_assets.table.log.delta_log import Commit, DeltaLog
from tests.support.project import Project

TABLES = {
    "history": {
        "strategy": "scd2",
        "business_key": ["Id"],
        "surrogate_key": "sk",
        "merge": {"snapshot": True, "snapshot_max_missing_ratio": 0.1},
    },
    "latest": {"strategy": "scd1", "business_key": ["code", "Id"], "merge": {"on_duplicate": "pick"}},
    "copy": {"strategy": "replace", "business_key": ["code"]},
}
EVERY = {f"lake.{name}" for name in TABLES}
TIMES = {"_inserted_at", "_updated_at", "_execution_id", "_valid_from", "_valid_to"}


class Twins:
    def __init__(self, folder):
        self.source, self.chance = folder / "theirs", random.Random(26)
        self.ours, self.twin = Project(folder / "ours"), Project(folder / "twin")
        self.declare()

    def declare(self, **more):
        tables = {name: {"source": {"system": "s", "object": "t"}} | keys | more for name, keys in TABLES.items()}
        for project in (self.ours, self.twin):
            project.pipeline(
                {"systems": {"s": {"type": "delta", "path": str(self.source)}}, "lake": {"tables": tables}}
            )

    def append(self, ids, **more):
        rows = {
            "Id": pa.array(ids, pa.int32()),
            "code": [None if number == 13 else f"c{number}" for number in ids],
            "part": [(number or 0) // 8 for number in ids],
            "v": [self.chance.random() for _ in ids],
        }
        write_deltalake(self.source, pa.table(rows | more), mode="append", partition_by=["part"], schema_mode="merge")

    def change(self, *ids):
        DeltaTable(self.source).update({"v": "v + 1"}, predicate=f'"Id" in ({", ".join(map(str, ids))})')

    def delete(self, condition):
        DeltaTable(self.source).delete(f'"Id" {condition}')

    def read_in_part(self, failing=()):
        """Runs both, compares them, and names the tables of ours that read only some keys."""
        ours, twin = self.ours.run().results, self.twin.run(run_options={"run_mode": "full"}).results
        assert {fqn for fqn in EVERY if ours[fqn].error_type} == set(failing), ours
        for fqn in EVERY:
            assert ours[fqn].error_message == twin[fqn].error_message
            assert rows_of(self.ours, fqn) == rows_of(self.twin, fqn), fqn
        return {fqn for fqn in EVERY if ours[fqn].refresh == "incremental"}


def rows_of(project, fqn):
    return project.rows(fqn, *(name for name in project.arrow(fqn).column_names if name not in TIMES))


@pytest.fixture
def twins(project):
    twins = Twins(project.folder)
    twins.append(range(128))
    assert not twins.read_in_part()
    return twins


@pytest.mark.long
def test_changed_keys_give_the_table_of_a_whole_read(twins):
    twins.change(13, twins.chance.randrange(128))
    twins.append([128, None])
    twins.delete("= 40")
    assert twins.read_in_part() == EVERY

    # The key's other row is in a file that has not changed.
    twins.append([70])
    assert twins.read_in_part(failing=["lake.history"]) == EVERY - {"lake.history"}
    twins.delete("= 70")
    twins.append([40])
    assert twins.read_in_part() == EVERY

    # Few rows are read, and the guard still weighs the missing keys against the whole table.
    version = DeltaTable(twins.source).version()
    twins.delete("< 16")
    assert twins.read_in_part(failing=["lake.history"]) == EVERY - {"lake.history"}
    DeltaTable(twins.source).restore(version)
    twins.change(twins.chance.randrange(16))
    assert twins.read_in_part() == EVERY

    for project in (twins.ours, twins.twin):
        latest = max(project.rows("_meta.pipeline_run_log", "_execution_id"))[0]
        assert project.invoke("rollback", latest, "--yes").exit_code == 0
    twins.change(50)
    assert twins.read_in_part() == EVERY

    log = DeltaLog(LocalLocation(twins.source))
    file = next(file for file in log.files if file.partition_value == "3")
    deleted = with_vectors(log, "vectors", [(file, BitMap64([1, 6]))])
    log.commit(Commit("DELETE", log.schema, "part", added=deleted, removed=[file]))
    assert twins.read_in_part() == EVERY
    assert twins.ours.rows("_meta.pipeline_run_log", "_execution_id", "refresh_reason")[-1][1].startswith("2 slice(s)")


@pytest.mark.long
def test_in_doubt_everything_is_read(twins):
    twins.delete("= 5")
    DeltaTable(twins.source).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert not twins.read_in_part()

    twins.append([200], more=["x"])
    assert not twins.read_in_part()

    taken = DeltaTable(twins.source).version()
    twins.change(20)
    DeltaTable(twins.source).create_checkpoint()
    for version in range(taken + 1):
        (twins.source / f"_delta_log/{version:020d}.json").unlink()
    assert not twins.read_in_part()

    twins.declare(checks=[{"name": "low", "expect": "v < 0.5", "on_fail": "warn"}])
    twins.change(30)
    assert not twins.read_in_part()
    twins.declare()

    shutil.rmtree(twins.source)
    twins.append(range(1, 128))
    assert not twins.read_in_part()
    shutil.rmtree(twins.source)
    twins.append(range(128))
    twins.change(7)
    assert not twins.read_in_part()
