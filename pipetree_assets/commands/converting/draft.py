"""The new project while it is made: its tables, its files and its report. Nothing here is written to disk."""

import posixpath
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from pipetree_assets.commands.converting.manifest import Manifest, Node, label, parents_of
from pipetree_assets.commands.converting.report import ConversionReport, Topic
from pipetree_assets.commands.converting.sql.inference import OTHERS, Columns
from pipetree_assets.commands.converting.sql.queries import AUDIT_FLAG
from pipetree_assets.commands.converting.sql.translation import EPHEMERAL
from pipetree_assets.config.column_names import folded, safe_name
from pipetree_assets.config.includes import RESERVED_KEYS


@dataclass(eq=False)
class DraftTable:
    node: Node
    schema: str
    name: str
    # The YAML file that declares it.
    file: str
    # Its declaration. It is left out of the project as long as this has no `strategy`.
    keys: dict[str, Any] = field(default_factory=dict)
    columns: Columns = field(default_factory=lambda: {OTHERS: None})
    # What its logic reads, and what its checks read besides.
    parents: list["DraftTable"] = field(default_factory=list)
    checked_against: list["DraftTable"] = field(default_factory=list)
    has_namesake: bool = False
    reads_itself: bool = False
    # The names in its logic, and the variables that it asks for.
    words: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)

    @property
    def fqn(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def short_name(self) -> str:
        return self.fqn if self.has_namesake else self.name

    @property
    def ref(self) -> str:
        return f"ref('{self.short_name}')"

    @property
    def is_declared(self) -> bool:
        return "strategy" in self.keys

    @property
    def is_view(self) -> bool:
        return self.keys.get("strategy") == "view"

    @property
    def visible_columns(self) -> Columns:
        return self.columns if self.is_view else {**self.columns, AUDIT_FLAG: "boolean"}

    def path_to(self, file: str) -> str:
        """A path in a YAML file starts at that file's folder."""
        return posixpath.relpath(f"/{file}", f"/{posixpath.dirname(self.file)}")

    def declare_column(self, name: str, **keys: str) -> None:
        columns = self.keys.setdefault("columns", {})
        spelled = next((known for known in columns if folded(known) == folded(name)), safe_name(name))
        columns.setdefault(spelled, {}).update(keys)


class DraftProject:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.report = manifest, ConversionReport()
        self.tables: list[DraftTable] = []
        self.systems: dict[str, dict[str, Any]] = {}
        self.variables: dict[str, Any] = {}
        # The text of each file, or the file to copy.
        self.files: dict[str, str | Path] = {}
        # By dbt's id: the table that a node becomes, and the one that its readers get.
        self.table_of: dict[str, DraftTable] = {}
        self.read_as: dict[str, DraftTable] = {}
        self._by_relation: dict[tuple[str, ...], DraftTable] = {}
        self._taken: dict[str, set[str]] = defaultdict(set)
        self._name_tables()
        readers = manifest.nodes("model", "snapshot", "test")
        self.read_tables = {parent for node in readers for parent in self.parents_of(node)}

    def find(self, parts: tuple[str, ...]) -> DraftTable | None:
        """Takes a name as dbt's compiled SQL has it."""
        table = self._by_relation.get(parts)
        return table if table and table.is_declared else None

    def parents_of(self, node: Node) -> list[DraftTable]:
        return list(dict.fromkeys(self.read_as[parent] for parent in parents_of(node) if parent in self.read_as))

    def place_of(self, node: Node, path: str | None = None) -> str:
        """Gives the path of a node's file in the new project. A package gets a folder of its name."""
        parts = [part for part in re.split(r"[/\\:]", path or node["original_file_path"]) if part.strip(".")]
        package = [] if node["package_name"] == self.manifest.name else ["packages", _safe(node["package_name"])]
        return "/".join([*package, *parts])

    def add_file(self, wanted: str, content: str | Path) -> str:
        """Gives the file's path, which has a number if the wanted one is taken."""
        stem, ending = posixpath.splitext(wanted)
        path = self.free_name(stem, f"files{ending}") + ending
        self.files[path] = content
        return path

    def free_name(self, wanted: str, among: str) -> str:
        name, number = wanted, 1
        while name.lower() in self._taken[among]:
            name = f"{wanted}_{(number := number + 1)}"
        self._taken[among].add(name.lower())
        return name

    def _name_tables(self) -> None:
        """A table has the schema and name that it has in dbt's database, so that the two can be compared."""
        nodes = [
            *self.manifest.nodes("seed"),
            *self.manifest.nodes("model", "snapshot"),
            *self.manifest.nodes("source"),
        ]
        read = {parent for node in self.manifest.nodes("model", "snapshot", "test") for parent in parents_of(node)}
        for node in nodes:
            name = node.get("alias") or node.get("identifier") or node["name"]
            relation = tuple(part.strip('"`').lower() for part in (node["database"], node["schema"], name) if part)
            table = self._by_relation.get(relation)
            # A source that is a seed, or that is declared twice, is one table.
            if not (table and node["resource_type"] == "source" and table.node["resource_type"] in ("seed", "source")):
                table = self._add_table(node, name.strip('"`'))
            self.table_of[node["unique_id"]] = table
            if node["resource_type"] == "snapshot" and node["unique_id"] in read:
                table = self._add_table(node, f"{table.name}_versions")
            self.read_as[node["unique_id"]] = table
            if node["config"].get("materialized") == "ephemeral":
                self._by_relation[(f"{EPHEMERAL}{name}".lower(),)] = table
                self._by_relation.setdefault((f"{EPHEMERAL}{node['name']}".lower(),), table)
            else:
                self._by_relation.setdefault(relation, table)
                self._by_relation.setdefault(relation[-2:], table)
        counts = Counter(table.name.lower() for table in self.tables)
        for table in self.tables:
            table.has_namesake = counts[table.name.lower()] > 1

    def _add_table(self, node: Node, wanted: str) -> DraftTable:
        schema = _safe(node["schema"].strip('"`')).lower()
        schema += "_" * (schema in (*RESERVED_KEYS, "_meta"))
        name = self.free_name(_safe(wanted), f"tables of {schema}")
        if name != wanted:
            self.report.add(Topic.DIFFERS, label(node), f"It is named `{schema}.{name}` here.")
        described_in = node["original_file_path"] if node["resource_type"] == "source" else node.get("patch_path")
        beside = PurePosixPath(self.place_of(node)).with_name("tables.yaml")
        file = PurePosixPath(self.place_of(node, described_in.split("://")[-1])) if described_in else beside
        # Every YAML file below `tests/` is taken for a test of logic.
        file = PurePosixPath("models", file) if file.parts[0] == "tests" or len(file.parts) == 1 else file
        self.tables.append(DraftTable(node, schema, name, str(file.with_suffix(".yaml"))))
        return self.tables[-1]


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
