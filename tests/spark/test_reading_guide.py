"""The guide's ways to open a Delta folder. tests/examples/test_guides.py follows the rest of it."""

import re
from pathlib import Path

import polars as pl
import pytest

from tests.conftest import require
from tests.support.marks import DUCKDB, ask_duckdb
from tests.support.project import Project

GUIDE = Path(__file__).parents[2] / "docs/guides/reading.md"


@pytest.mark.spark
def test_each_program_reads_the_latest_commit_and_a_glob_does_not(spark, tmp_path, monkeypatch):
    require(DUCKDB.exists(), "This needs DuckDB's Delta extension: run .ci/services")
    project = Project(tmp_path)
    project.pipeline("""
systems: {files: {type: csv, path: revenue.csv}}
gold: {tables: {revenue_by_city: {source: {system: files, object: revenue}, strategy: replace}}}
""")
    for revenue in (1, 20):
        project.write("revenue.csv", [{"revenue": revenue}])
        assert project.command("run").returncode == 0
    monkeypatch.chdir(tmp_path)
    text = GUIDE.read_text("utf-8").replace("/path/to", str(tmp_path))
    ways = dict(re.findall(r"(?m)^\| (Polars|DuckDB|Spark)[\w ]* \| `(.*)` \|$", text))

    assert eval(ways["Polars"], {"pl": pl})["revenue"].to_list() == [20]
    assert [row.revenue for row in eval(ways["Spark"], {"spark": spark}).collect()] == [20]
    assert [row[0] for row in ask_duckdb([ways["DuckDB"]])[0]] == [20]
    assert pl.read_parquet("warehouse/gold/revenue_by_city/**/*.parquet")["revenue"].sum() == 21
