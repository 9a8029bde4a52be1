"""Reads the files in `tests/`."""

import os
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from pipetree_assets.config.document import Documents
from pipetree_assets.config.includes import YAML_ENDINGS
from pipetree_assets.config.options import Section
from pipetree_assets.config.problems import KeyPath, Place, Problems
from pipetree_assets.config.values import Text, TypeName
from pipetree_assets.config.variables import typed_value
from pipetree_assets.errors import ConfigError, SelectionError, UsageError
from pipetree_assets.graph.dependencies import Graph, load_graph
from pipetree_assets.graph.selection import full_name

# Values are as the file has them: text, lists and mappings.
Rows = list[dict[str, Any]]


class _Case(Section):
    name: Text
    vars: dict[Text, Any] = {}
    given: dict[Text, Rows | None] = {}
    expect: Rows


class _File(Section):
    table: Text
    types: dict[Text, dict[Text, TypeName]] = {}
    cases: list[_Case] = Field(min_length=1)


@dataclass(frozen=True)
class Case:
    name: str
    place: Place
    # By full name.
    given: dict[str, Rows]
    expect: Rows
    # The pipeline, as the case's variables make it.
    graph: Graph


@dataclass(frozen=True)
class Suite:
    """One file's cases."""

    fqn: str
    cases: list[Case]
    # The types that the file gives its parents' columns, by the parent's full name.
    types: dict[str, dict[str, str]]


def read_suites(graph: Graph) -> list[Suite]:
    """Raises `ConfigError` with the problems of all files."""
    folder = graph.pipeline.base_dir / "tests"
    files = [file for file in sorted(folder.rglob("[!.]*")) if file.suffix.lower() in YAML_ENDINGS and file.is_file()]
    if not files:
        raise ConfigError(f"There is no test: {folder} holds no `.yaml` file.")
    problems = Problems(os.path.join(os.path.dirname(graph.file), "tests"))
    documents, suites = Documents(problems), []
    for file in files:
        shown = os.path.join(problems.file, file.relative_to(folder))
        problems.root, problems.start = documents.read(shown), Place(shown, 1)
        if written := problems.validate(_File, problems.root, ())[0]:
            suites.append(_suite(graph, written, problems))
    problems.raise_errors()
    return suites


def _with_variables(graph: Graph, written: dict[str, Any], problems: Problems, path: KeyPath) -> Graph:
    try:
        return load_graph(graph.file, {**graph.pipeline.variables.given, **typed_value(written)}) if written else graph
    except (UsageError, ValueError) as error:
        problems.add(path, str(error))
        return graph


def _suite(graph: Graph, written: _File, problems: Problems) -> Suite:
    def resolved(name: str, path: KeyPath) -> str:
        try:
            return full_name(graph, name)
        except SelectionError as error:
            problems.add(path, str(error))
            return ""

    fqn, cases, names = resolved(written.table, ("table",)), [], set()
    if fqn and fqn not in graph.logic:
        problems.add(("table",), f"{fqn} has a source, so there is no logic to test")
    for index, case in enumerate(written.cases):
        if case.name in names:
            problems.add(("cases", index, "name"), f"another case is named `{case.name}`")
        names.add(case.name)
        varied = _with_variables(graph, case.vars, problems, ("cases", index, "vars"))
        logic = varied.logic.get(fqn)
        given: dict[str, Rows] = {}
        for name, rows in case.given.items():
            parent = resolved(name, path := ("cases", index, "given", name))
            if parent and parent in given:
                problems.add(path, f"{parent} is given twice")
            elif parent and logic and logic.language == "sql" and parent not in {*logic.tables, *logic.views}:
                problems.add(path, f"{fqn} does not read {parent}")
            given[parent] = rows or []
        cases.append(Case(case.name, problems.place_of(("cases", index)), given, case.expect, varied))
    return Suite(fqn, cases, {resolved(name, ("types", name)): types for name, types in written.types.items()})
