"""Converts the files that another program, such as OPTIMIZE on Databricks, has written in Spark's legacy calendar."""

import pyarrow as pa

from pipetree_assets.table.files.foreign_files import as_spark_reads, plain_field, with_old_days
from pipetree_assets.table.files.parquet_files import opened
from pipetree_assets.table.log.our_keys import OPTIMIZE
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.transaction import Transaction


def convert_old_days(table: Snapshot) -> bool:
    """Rewrites such files in a commit that changes no rows. True if there were any: the table must be opened again."""
    if not (old := with_old_days(table.log, table.state.version)):
        return False
    table.log.require_writable()
    with Transaction(table, OPTIMIZE) as transaction:
        for file in old:
            with opened(file.location) as parquet:
                schema = pa.schema(map(plain_field, parquet.schema_arrow))
            transaction.write_file((rows.cast(schema) for rows in as_spark_reads(file)), schema, file.partition_value)
        transaction.remove(old)
        transaction.keep_rows()
        transaction.commit()
    return True
