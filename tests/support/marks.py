"""Tables with deletion vectors, and the programs that are to read them."""

import json
import shutil
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder
from pyroaring import BitMap64

from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.log.deleted_rows import deleted_positions, with_vectors
from pipetree_assets.table.log.delta_log import Commit, DeltaLog
from tests.support.project import Project

SCD1 = {"strategy": "scd1", "business_key": ["id"], "merge": {"delete_when": "town = 'gone'", "delete_mode": "hard"}}
DUCKDB = Path(__file__).parents[2] / ".tools" / "duckdb" / "bin" / "python"
# A reader may be tempted to answer the second from statistics, which still cover the marked rows.
QUERIES = ["select id, town from {} order by id", "select count(*) as n, min(id) as low, max(id) as high from {}"]
# DuckDB checks its makers' signature on the extension as it loads it.
_READ_WITH_DUCKDB = """
import duckdb, importlib.resources, json, sys
connection = duckdb.connect(config={"autoinstall_known_extensions": False})
connection.load_extension(str(next(importlib.resources.files("duckdb_extension_delta").rglob("*.duckdb_extension"))))
print(json.dumps([connection.sql(query).fetchall() for query in json.load(sys.stdin)]))
"""


def towns(changes=None):
    """Ten ids with their towns, after these changes."""
    rows = dict.fromkeys(range(10), "Bern") | (changes or {})
    return sorted((key, town) for key, town in rows.items() if town != "gone")


def load(project, rows, **options):
    """Gives the result of `lake.t`."""
    project.write("data/t.parquet", [{"id": key, "town": town} for key, town in dict(rows).items()])
    return project.build(**options)["lake.t"]


def log_of(project, fqn="lake.t"):
    return DeltaLog(LocalLocation(project.warehouse.joinpath(*fqn.split("."))))


def marked_rows(project, fqn="lake.t"):
    return sum(file.deletion_vector.count for file in log_of(project, fqn).files if file.deletion_vector)


def versions(project, fqn="lake.t"):
    """The protocol's, for readers and writers."""
    return tuple(project.delta(fqn).protocol()[:2])


def delete_by_marks(log, column, value):
    """Commits what another program's DELETE does, having switched deletion vectors on."""
    positions = []
    for file in log.files:
        values = pq.read_table(file.location.path, partitioning=None)[column].to_pylist()
        if found := BitMap64(place for place, each in enumerate(values) if each == value):
            positions.append((file, found | deleted_positions(file)))
    assert positions
    log.delta.alter.set_table_properties({"delta.enableDeletionVectors": "true"})
    log = DeltaLog(log.location)
    added, removed = with_vectors(log, "xy", positions), [file for file, _ in positions]
    log.commit(Commit("DELETE", log.schema, log.partition_by, added, removed))


# The rows of each stage of `make_stages`, by the name of its folder.
_FIRST, _SECOND = {0: "gone", 4: "Chur"}, {0: "gone", 4: "Chur", 9: "gone", 5: "Sion"}
STAGES = {"marked": towns(_FIRST), "checkpoint": towns(_SECOND), "plain": towns(_SECOND), "back": towns(_SECOND)}


def make_stages(folder, engine="embedded"):
    """Copies a table as it gets marks, more marks and a checkpoint, is made plain, and is rolled back to its marks."""
    project = Project(folder / "project", engine)

    def keep(stage):
        shutil.copytree(project.warehouse / "lake/t", folder / stage)

    project.tables(t=SCD1 | {"deletion_vectors": True})
    load(project, towns())
    load(project, _FIRST)
    keep("marked")
    load(project, _SECOND)
    project.delta("lake.t").create_checkpoint()
    keep("checkpoint")
    project.tables(t=SCD1)
    switch = project.build()["lake.t"]
    keep("plain")
    assert project.invoke("rollback", switch._execution_id, "--yes").exit_code == 0
    keep("back")


def answers(rows):
    """To `QUERIES`."""
    return [rows, [(len(rows), rows[0][0], rows[-1][0])]]


def ask_duckdb(queries):
    done = subprocess.run([DUCKDB, "-c", _READ_WITH_DUCKDB], input=json.dumps(queries), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def by_duckdb(folders):
    queries = [query.format(f"delta_scan('{folder}')") for folder in folders for query in QUERIES]
    found = iter(ask_duckdb(queries))
    return [[list(map(tuple, next(found))) for _ in QUERIES] for _ in folders]


def by_deltalake(folders):
    def ask(folder, query):
        rows = pa.table(QueryBuilder().register("t", DeltaTable(folder)).execute(query.format("t")))
        return [tuple(row.values()) for row in rows.to_pylist()]

    return [[ask(folder, query) for query in QUERIES] for folder in folders]


def by_polars(folders):
    import polars as pl

    tables = (pl.scan_delta(str(folder)) for folder in folders)
    return [[table.sql(query.format("self")).collect().rows() for query in QUERIES] for table in tables]
