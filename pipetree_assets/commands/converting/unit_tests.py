"""Makes cases for `pipetree test` of dbt's unit tests."""

import csv
import re
from typing import Any

from sqlglot import exp

from pipetree_assets.commands.converting.draft import DraftProject, DraftTable
from pipetree_assets.commands.converting.manifest import Node, parents_of
from pipetree_assets.commands.converting.report import Topic
from pipetree_assets.commands.converting.sql.inference import OTHERS
from pipetree_assets.commands.converting.sql.translation import Untranslatable, translate
from pipetree_assets.commands.converting.sql.types import declarable
from pipetree_assets.commands.converting.yaml_text import Spread, as_yaml
from pipetree_assets.config.column_names import safe_name

Rows = list[dict[str, Any]]


def convert_unit_tests(draft: DraftProject) -> None:
    suites: dict[DraftTable, list[dict[str, Any]]] = {}
    for test in draft.manifest.section("unit_tests").values():
        table = draft.table_of.get(next(iter(parents_of(test)), ""))
        try:
            if not table or "logic" not in table.keys:
                raise Untranslatable("its model has no logic here")
            case = _case(draft, test, table)
            suites.setdefault(table, []).append(case)
            draft.report.counts["Unit tests"] += 1
        except Untranslatable as fault:
            draft.report.add(Topic.DECIDE, test["name"], f"This unit test is not carried over, as {fault}.")
    for table, cases in suites.items():
        suite = {"table": table.short_name, "types": _types(table, cases), "cases": cases}
        draft.add_file(f"tests/{table.name}.yaml", as_yaml({key: value for key, value in suite.items() if value}))


def _case(draft: DraftProject, test: Node, table: DraftTable) -> dict[str, Any]:
    overrides = test.get("overrides") or {}
    macros = {
        name: value
        for name, value in (overrides.get("macros") or {}).items()
        if (name, value) != ("is_incremental", False)
    }
    if macros:
        raise Untranslatable(f"it overrides the macro `{next(iter(macros))}`")
    variables = {**(overrides.get("vars") or {}), **(overrides.get("env_vars") or {})}
    if fixed := [name for name in variables if name not in table.variables]:
        raise Untranslatable(f"it overrides `{fixed[0]}`, which the logic here does not ask for")
    given: dict[str, Rows] = {parent.short_name: [] for parent in table.parents}
    if table.reads_itself:
        given[table.short_name] = []
    for fixture in test["given"]:
        if parent := _input(draft, table, fixture["input"]):
            given[parent.short_name] = Spread(_rows(draft, fixture))
    case = {"name": test["name"], **({"vars": variables} if variables else {})}
    return case | {"given": given, "expect": Spread(_rows(draft, test["expect"]))}


def _input(draft: DraftProject, table: DraftTable, call: str) -> DraftTable | None:
    """Finds the parent that `ref(...)` or `source(...)` names. A model's own table is empty in a first run."""
    words = re.findall(r"""['"]([^'"]+)['"]""", call)
    version = re.search(r"""\bv\w*\s*=\s*['"]?([\w.]+)""", call)
    for parent in parents_of(table.node):
        node = draft.manifest.section("nodes").get(parent) or draft.manifest.section("sources").get(parent)
        if not node or parent not in draft.read_as:
            continue
        is_named = [node["source_name"], node["name"]] == words if "source_name" in node else node["name"] in words
        is_version = str(node.get("version")) == str(version[1] if version else node.get("latest_version"))
        if is_named and is_version and ("source_name" in node) == call.strip().startswith("source"):
            return draft.read_as[parent] if draft.read_as[parent] in table.parents else None
    return None


def _rows(draft: DraftProject, fixture: Node) -> Rows:
    return [{safe_name(name): value for name, value in row.items()} for row in _written_rows(draft, fixture)]


def _written_rows(draft: DraftProject, fixture: Node) -> Rows:
    rows = fixture.get("rows") or []
    if fixture["format"] == "sql":
        return _selected_rows(translate(str(rows), draft.manifest.adapter, draft.find).tree)
    if fixture["format"] == "csv":
        rows = csv.DictReader(rows.strip().splitlines()) if isinstance(rows, str) else rows
        return [{name: value or None for name, value in row.items()} for row in rows]
    return rows


def _selected_rows(query: exp.Expr) -> Rows:
    """Reads a union of rows of literals, in which the first names the columns."""
    parts = [query]
    while isinstance(union := parts[0].unnest(), exp.Union):
        parts[:1] = [union.this, union.expression]
    selects = [part.unnest() for part in parts]
    if any(select.args.get("from_") or select.args.get("where") for select in selects):
        raise Untranslatable("its SQL fixture is more than rows of literals")
    names = [item.output_name for item in selects[0].expressions]
    return [dict(zip(names, map(_value, select.expressions), strict=False)) for select in selects]


def _value(node: exp.Expr) -> object:
    while isinstance(node, exp.Alias | exp.Cast | exp.Paren):
        node = node.this
    if not (node.is_number or isinstance(node, exp.Literal | exp.Boolean | exp.Null)):
        raise Untranslatable("its SQL fixture is more than rows of literals")
    return node.to_py()


def _types(table: DraftTable, cases: list[dict[str, Any]]) -> dict[str, dict[str, str]]:
    """In dbt a given row has all columns of its table, with their types. Here it gets those that the logic names."""
    types = {}
    for parent in table.parents:
        given = {name.lower() for case in cases for row in case["given"][parent.short_name] for name in row}
        declared = {name.lower() for name, keys in parent.keys.get("columns", {}).items() if "type" in keys}
        needed = [
            name for name in parent.columns if name in {*given, *table.words, *table.columns} - {*declared, OTHERS}
        ]
        # A column of unknown type that no row gives must exist all the same.
        known = {name: declarable(parent.columns[name]) or (None if name in given else "string") for name in needed}
        if known := {name: kind for name, kind in known.items() if kind and name != "_is_deleted"}:
            types[parent.short_name] = known
    return types
