"""What our process and the child with Apache Spark say to each other.

For each piece of logic we send a `Task`. The child asks with a `TableWanted` for each name that the logic reads, and
gets `TableFiles`, a `ViewQuery`, None for a name outside the pipeline, or the error to raise. It ends with `Rows` or
`Failed`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipetree_assets.graph.logic_files import Logic

# The name under which a partition's value appears in a folder's name, whatever the column is called.
DAY_FOLDER = "pipetree_day"


@dataclass(frozen=True)
class Task:
    logic: Logic
    # The pipeline file's folder, from which Python logic imports.
    base_dir: Path
    # The source of each module there that it imports, by dotted name.
    modules: Mapping[str, bytes] = field(default_factory=dict)
    # The most rows that are wanted.
    limit: int | None = None


@dataclass(frozen=True)
class TableWanted:
    name: str


@dataclass(frozen=True)
class ViewQuery:
    fqn: str
    sql: str


@dataclass(frozen=True)
class TableFiles:
    fqn: str
    folder: Path
    # In Spark's JSON form.
    schema: Mapping[str, Any]
    # The column whose values are in the names of subfolders, and not in the files.
    partition_by: str | None


@dataclass(frozen=True)
class Rows:
    """The result of logic, in files whose columns are named `c0`, `c1` and so on. Their order is that of the rows."""

    files: list[Path]
    # In Spark's JSON form: as the logic gave it, and as the files have it.
    schema: Mapping[str, Any]
    file_schema: Mapping[str, Any]


@dataclass(frozen=True)
class Failed:
    # The name of the error's class.
    type: str
    message: str
    is_transient: bool
