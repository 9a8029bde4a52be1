"""Stores a warehouse with a pin that has outlived its log, a table that is held back, and a copy in DuckDB:

python -m tests.promises.store_published LABEL
"""

import sys
import tempfile
from pathlib import Path

from tests.promises.store_warehouse import pack
from tests.support.project import Project

PIPELINE = """
systems:
  files: {type: csv, path: "{object}.csv"}
  bi: {type: sql, url: "duckdb:///bi.duckdb"}
lake:
  defaults: {publish_to: [bi]}
  tables:
    stock: {source: {system: files, object: stock}, strategy: scd1, business_key: [id]}
    total: {logic: total.sql, depends_on: auto, strategy: replace, checks: [{name: positive, expect: n > 0}]}
"""


def deliver(project, number):
    project.write("stock.csv", f"id,n\n1,{number}\n")


def store(project, label):
    project.pipeline(PIPELINE)
    project.write("total.sql", "select sum(n) as n from stock")
    deliver(project, 1)
    project.build()
    assert project.invoke("pin", "first").exit_code == 0
    deliver(project, 2)
    project.build()
    deliver(project, -3)
    assert not project.run().succeeded
    assert project.invoke("maintain", "--retain-days", 0).exit_code == 0
    pack(project, f"published-{label}", {})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store(Project(Path(scratch)), sys.argv[1])
