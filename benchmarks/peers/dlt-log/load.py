"""dlt's `pg_replication` merges a table's changes into a DuckDB file. Its first run makes the slot and copies."""

from pathlib import Path

import dlt
from pg_replication import replication_resource
from pg_replication.helpers import init_replication

is_first = not Path("bench.duckdb").exists()
pipeline = dlt.pipeline("bench", pipelines_dir="state", destination="duckdb", dataset_name="lake")
if is_first:
    copy = init_replication("dlt", "dlt", schema_name="public", table_names="orders", persist_snapshots=True)
    pipeline.run(copy, loader_file_format="parquet")
else:
    pipeline.run(replication_resource("dlt", "dlt"), loader_file_format="parquet")
