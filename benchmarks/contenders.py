"""How each contender is installed, set up, run and read. Its own files are under peers/."""

import compileall
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from duckdb import DuckDBPyConnection

from benchmarks.cases import (
    COPY,
    DBT,
    DBT_INCREMENTAL,
    DBT_TABLES,
    DLT,
    DUCKRUN,
    FULL,
    META,
    RELEASE,
    RELEASE_COMMIT,
    SCRIPT,
    SQLMESH,
    SQLMESH_INCREMENTAL,
    US,
    VECTORS,
    VECTORS_FULL,
)
from benchmarks.data import literal, read_delta
from benchmarks.scenarios import HERE, RUN, Scenario

WORK = HERE / ".work"
_PEERS = HERE / "peers"
_UV = Path(sys.executable).with_name("uv")
# A later release of a peer, or of anything that it needs, changes no measurement until this day is moved.
_PEERS_AS_OF = "2026-12-30"
_SETTINGS = {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DO_NOT_TRACK": "1",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
    "TZ": "UTC",
}


@dataclass(frozen=True)
class Contender:
    name: str
    # A program of its environment, and the arguments.
    program: Sequence[str]
    # The distribution whose version is reported.
    package: str
    # None for pipetree-assets, which runs in the benchmark's own environment.
    requirements: Sequence[str] | None
    # Where a table is in the run's folder: a Delta table, or a DuckDB or Parquet file.
    place: str
    # Gives the table `{name}`, versions with `_is_current`. A DuckDB file is attached as `peer`; others are `{rows}`.
    query: str = "from {rows}"
    # A folder under peers/ to copy into the run's folder.
    files: str | None = None
    # Python code that fetches what the first run would otherwise download.
    after_install: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    # For pipetree-assets: the pipeline file's `defaults`, and a commit to run in place of this checkout.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    commit: str | None = None
    # For pipetree-assets: the key `refresh` of every table with logic.
    refresh: str | None = None
    # Other contenders: one whose environment it runs in, and one whose starting states it runs from.
    installed_as: str | None = None
    starts_as: str | None = None

    @property
    def is_ours(self) -> bool:
        return self.requirements is None

    @property
    def _bin(self) -> Path:
        return Path(sys.executable).parent if self.is_ours else WORK / "envs" / (self.installed_as or self.name) / "bin"

    @property
    def _source(self) -> Path:
        return WORK / "envs" / self.name if self.commit else HERE.parent

    def install(self) -> None:
        if self.requirements is not None:
            self._install_peer(self.requirements)
            return
        if self.commit:
            archive = subprocess.check_output(["git", "archive", self.commit, "pipetree_assets"], cwd=HERE.parent)
            self._source.mkdir(parents=True, exist_ok=True)
            subprocess.run(["tar", "-x"], input=archive, cwd=self._source, check=True)
        compileall.compile_dir(self._source / "pipetree_assets", quiet=1)

    def _install_peer(self, requirements: Sequence[str]) -> None:
        note = self._bin.parent / "requirements.txt"
        if note.exists() and note.read_text().split() == list(requirements):
            return
        print(f"Installing {self.name}", flush=True)
        subprocess.run([_UV, "venv", "-q", "--allow-existing", "--python", sys.executable, note.parent], check=True)
        options = ["-q", "--system-certs", "--compile-bytecode", "--exclude-newer", _PEERS_AS_OF]
        subprocess.run([_UV, "pip", "install", *options, "--python", self._bin / "python", *requirements], check=True)
        if self.after_install:
            self._python(self.after_install)
        note.write_text("\n".join(requirements))

    @cached_property
    def version(self) -> str:
        return self._python(f"from importlib.metadata import version; print(version({self.package!r}))")

    def _python(self, code: str) -> str:
        command = [self._bin / "python", "-c", code]
        return subprocess.check_output(command, cwd=WORK, env=self.environment(), text=True).strip()

    def set_up(self, folder: Path, scenario: Scenario) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if self.files:
            shutil.copytree(_PEERS / self.files, folder, dirs_exist_ok=True)
        else:
            scenario.write_pipeline(folder, self.defaults)
        if self.refresh:
            _set_refresh(folder / "pipeline.yaml", self.refresh)

    def command(self) -> list[str | Path]:
        return [self._bin / self.program[0], *self.program[1:]]

    def environment(self, *, snapshot: bool = False) -> dict[str, str]:
        foreign = ("PIPETREE_", "DAGSTER_", "SPARK_", "PYSPARK_", "SAIL_", "DBT_", "PYTHONPATH", "PYTHONDONTWRITE")
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith(foreign)},
            **_SETTINGS,
            "PATH": f"{self._bin}{os.pathsep}{os.environ['PATH']}",
            "WHOLE_SNAPSHOT": "true" if snapshot else "false",
            **({"PYTHONPATH": str(self._source)} if self.is_ours else {}),
            **self.variables,
        }

    def read(self, database: DuckDBPyConnection, folder: Path, tables: Sequence[str]) -> str:
        """The tables' rows as one relation of `database`."""
        names = [table.split(".") for table in tables]
        places = [folder / self.place.format(schema=schema, name=name) for schema, name in names]
        if places[0].suffix == ".duckdb":
            database.execute(f"attach if not exists {literal(places[0])} as peer (read_only)")
        rows = read_delta(database, places) if places[0].is_dir() else literal(places[0])
        return f"({self.query.format(rows=rows, name=names[0][1])})"


def _set_refresh(file: Path, refresh: str) -> None:
    pipeline = yaml.safe_load(file.read_text())
    for table in pipeline["lake"]["tables"].values():
        if "logic" in table:
            table["refresh"] = refresh
    file.write_text(yaml.safe_dump(pipeline, sort_keys=False))


_US = Contender(US, ["python", *RUN], "pipetree-assets", None, "warehouse/{schema}/{name}")
_VECTORS = replace(_US, name=VECTORS, defaults={"deletion_vectors": True})
_DBT_CORE = "dbt-core>=1.11,<1.12"
_DBT_DUCKDB = [_DBT_CORE, "dbt-duckdb>=1.12,<1.13"]
_DBT_INCREMENTAL = Contender(
    DBT_INCREMENTAL,
    ["dbt", "run"],
    "dbt-duckdb",
    _DBT_DUCKDB,
    "dbt.duckdb",
    "from peer.main.{name}",
    files="dbt-models",
    variables={"CHILDREN": "incremental"},
    installed_as=DBT,
)
_SQLMESH = Contender(
    SQLMESH,
    ["python", str(_PEERS / "sqlmesh" / "load.py")],
    "sqlmesh",
    ["sqlmesh"],
    "peer.duckdb",
    "select * replace (nullif(balance, -1) as balance), valid_to is null as _is_current from peer.lake.customers",
    files="sqlmesh-snapshot",
    # SQLMesh keeps settings in the home folder.
    variables={"HOME": str(WORK / "envs" / SQLMESH)},
)
# DuckDB checks the extension's signature whenever it loads it.
_INSTALL_DELTA_EXTENSION = """
import duckdb
from importlib.resources import files
duckdb.install_extension(str(next(files("duckdb_extension_delta").rglob("*.duckdb_extension"))))
"""
_FETCH_DELTA_JARS = """
from delta import configure_spark_with_delta_pip
from pyspark.sql import SparkSession
configure_spark_with_delta_pip(SparkSession.builder).getOrCreate().stop()
"""

CONTENDERS = {
    contender.name: contender
    for contender in [
        _US,
        _VECTORS,
        replace(_US, name=FULL, refresh="full", starts_as=US),
        replace(_VECTORS, name=VECTORS_FULL, refresh="full", starts_as=VECTORS),
        replace(_US, name=RELEASE, commit=RELEASE_COMMIT),
        Contender(
            DBT,
            ["dbt", "snapshot"],
            "dbt-duckdb",
            _DBT_DUCKDB,
            "dbt.duckdb",
            "select *, dbt_valid_to is null as _is_current from peer.main.customers",
            files="dbt",
        ),
        _DBT_INCREMENTAL,
        replace(_DBT_INCREMENTAL, name=DBT_TABLES, variables={"CHILDREN": "table"}, starts_as=DBT_INCREMENTAL),
        _SQLMESH,
        replace(
            _SQLMESH,
            name=SQLMESH_INCREMENTAL,
            query="from peer.lake.{name}",
            files="sqlmesh-models",
            installed_as=SQLMESH,
        ),
        Contender(
            DUCKRUN,
            ["dbt", "snapshot", "--target", "duckrun"],
            "duckrun",
            # Later releases need DuckDB 2, whose Delta extension is not on PyPI.
            [_DBT_CORE, "duckrun[dbt]==0.5.6", "duckdb==1.5.5", "duckdb-extension-delta==1.5.5"],
            "warehouse/main/{name}",
            "select *, dbt_valid_to is null as _is_current from {rows}",
            files="dbt",
            after_install=_INSTALL_DELTA_EXTENSION,
            # DuckDB keeps its extensions in the home folder.
            variables={"HOME": str(WORK / "envs" / DUCKRUN)},
        ),
        Contender(SCRIPT, ["python", "merge.py"], "deltalake", ["deltalake", "pyarrow"], "{name}", files="script"),
        Contender(
            DLT,
            ["python", "load.py"],
            "dlt",
            ["dlt[duckdb,parquet]"],
            "bench.duckdb",
            "select *, _dlt_valid_to is null as _is_current from peer.lake.customers",
            files="dlt",
        ),
        Contender(
            META,
            ["python", str(_PEERS / "spark" / "run.py"), "run", "--config", "pipeline.yaml"],
            "pipetree-meta",
            ["pipetree-meta[spark]==0.1.1"],
            "spark-warehouse/{schema}.db/{name}",
            after_install=_FETCH_DELTA_JARS,
            variables={"SPARK_CONF_DIR": str(_PEERS / "spark")},
        ),
        Contender(
            COPY,
            ["python", "copy_table.py"],
            "duckdb",
            ["duckdb"],
            "{name}.parquet",
            "select *, true as _is_current from {rows}",
            files="copy",
        ),
    ]
}
