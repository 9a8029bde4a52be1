"""From a pipeline file to a `Pipeline`, or to the list of all that is wrong with it."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipetree_assets.config.document import as_mapping
from pipetree_assets.config.includes import Joined
from pipetree_assets.config.model import Declaration, Table
from pipetree_assets.config.names import TableNames
from pipetree_assets.config.notifications import Notifications
from pipetree_assets.config.pipeline import Defaults, Pipeline, System
from pipetree_assets.config.problems import KeyPath, Problems
from pipetree_assets.config.rules import KEYED, RULES, VIEW_KEYS, VIEW_RULES, idle_checks
from pipetree_assets.config.systems import read_system
from pipetree_assets.config.targets import target_faults
from pipetree_assets.config.values import NAME_PATTERN, NAME_RULE
from pipetree_assets.config.variables import Variables, read_variables
from pipetree_assets.errors import ConfigError

_QUARANTINE = "__quarantine"


def read_pipeline(problems: Problems, variables: Mapping[str, Any]) -> Pipeline:
    """Reads as much of `problems.file` as is valid, so that later steps can add their own problems."""
    files = Joined(problems)
    problems.root = files.root
    pipeline = _Reader(files.root, problems).read(files.layers, read_variables(files.variables, variables, problems))
    return replace(pipeline, files=frozenset(files.read))


def key_path(table: Table) -> KeyPath:
    return (table.layer, "tables", table.name)


class _Reader:
    def __init__(self, root: dict[str, Any], problems: Problems) -> None:
        self.root, self.problems = root, problems
        self.defaults = self._section(Defaults, "defaults")
        # None for a system that is declared but not valid.
        self.systems: dict[str, System | None] = {
            name: read_system(name, data, problems) for name, data in root.get("systems", {}).items()
        }

    def read(self, layers: list[str], variables: Variables) -> Pipeline:
        declared = [
            self._table(layer, name, data) for layer in layers for name, data in self.root[layer]["tables"].items()
        ]
        tables = self._by_name(declared)
        for table in tables.values():
            for where, cause in target_faults(table, tables, self.systems, self.problems):
                self.problems.add((*key_path(table), "publish_to", where), cause)
        names = TableNames(tables)
        tables = {fqn: self._with_full_names(table, names) for fqn, table in tables.items()}
        tags = {tag for table in declared if not table.is_view for tag in table.tags}
        for tag in self.defaults.schedules:
            if tag not in tags:
                cause = f"no table has the tag `{tag}`.{self.problems.nearest(tag, tags)}"
                self.problems.add(("defaults", "schedules", tag), cause)
        notifications = self._section(Notifications, "notifications")
        systems = {name: system for name, system in self.systems.items() if system}
        return Pipeline(self.problems.start.path, self.defaults, systems, notifications, tables, variables)

    def _section(self, model: Any, key: str) -> Any:
        data = as_mapping(self.root.get(key), (key,), self.problems)
        section, faulty = self.problems.validate(model, data, (key,))
        return section or model.model_validate({key: data[key] for key in data.keys() - faulty})

    def _table(self, layer: str, name: str, data: Any) -> Table:
        path = (layer, "tables", name)
        given = as_mapping(data, path, self.problems)
        if given or data in (None, {}):
            declaration, faulty = self.problems.validate(Declaration, given, path)
        else:
            declaration, faulty = None, set(Declaration.model_fields)
        if declaration is None:
            valid = {key: given[key] for key in given.keys() - faulty}
            declaration = Declaration.model_validate({"strategy": "replace", **valid})
        filled: dict[str, Any] = {
            "layer": layer,
            "name": name,
            "place": self.problems.place_of(path),
            "table_schema": declaration.table_schema or layer,
            "schema_policy": declaration.schema_policy or self.defaults.schema_policy,
            "column_names": declaration.column_names or self.defaults.column_names,
        }
        if declaration.deletion_vectors is None:
            filled["deletion_vectors"] = self.defaults.deletion_vectors
        table = Table.model_construct(declaration.model_fields_set | filled.keys(), **vars(declaration) | filled)
        self._check_names(table, path)
        system = self._system_of(table, path)
        if table.is_view:
            for key in declaration.model_fields_set - VIEW_KEYS:
                self.problems.add((*path, key), "a view is not stored, so it can't have this. Put it on a stored table")
        for rule, keys in VIEW_RULES if table.is_view else RULES:
            for where, cause in () if keys & faulty else rule(table, system):
                self.problems.add((*path, *where), cause)
        table = _dated_by_log(_ignoring_row_order(table, system))
        for where, cause in () if faulty else idle_checks(table):
            self.problems.warn((*path, *where), cause)
        return self._with_files(table, path)

    def _with_files(self, table: Table, path: KeyPath) -> Table:
        endings = [".sql"] if table.is_view else [".sql", ".py"]
        logic = table.logic and self._file(table.logic, endings, (*path, "logic"))
        checks = [
            check.model_copy(update={"sql": self._file(check.sql, [".sql"], (*path, "checks", index, "sql"))})
            if check.sql
            else check
            for index, check in enumerate(table.checks)
        ]
        return table.model_copy(update={"logic": logic, "checks": checks})

    def _check_names(self, table: Table, path: KeyPath) -> None:
        if not re.fullmatch(NAME_PATTERN, table.name):
            self.problems.add(path, f"`{table.name}` is no table name: {NAME_RULE}")
        schema_path = (table.layer,) if table.table_schema == table.layer else (*path, "table_schema")
        if not re.fullmatch(NAME_PATTERN, table.table_schema):
            self.problems.add(schema_path, f"`{table.table_schema}` is no schema name: {NAME_RULE}")
        if table.table_schema.lower() == "_meta":
            self.problems.add(schema_path, "the schema `_meta` holds the run log and state. Use another name")

    def _system_of(self, table: Table, path: KeyPath) -> System | None:
        if table.source is None:
            return None
        name = table.source.system
        if name not in self.systems:
            cause = f"`{name}` is not declared under `systems`.{self.problems.nearest(name, self.systems)}"
            self.problems.add((*path, "source", "system"), cause)
        return self.systems.get(name)

    def _file(self, written: Path, endings: list[str], path: KeyPath) -> Path | None:
        folder = self.problems.place_of(path).folder
        file = folder / written
        if file.suffix.lower() not in endings:
            self.problems.add(path, f"`{written}` must be a `{'` or `'.join(endings)}` file")
        elif not os.path.isfile(file):
            beside = (str(written.with_name(other.name)) for other in _entries(file.parent))
            hint = " Write paths with `/`." if "\\" in str(written) else self.problems.nearest(str(written), beside)
            self.problems.add(path, f"the file `{written}` does not exist in {folder}.{hint}")
        else:
            return file
        return None

    def _by_name(self, tables: list[Table]) -> dict[str, Table]:
        first: dict[str, Table] = {}
        for table in tables:
            other = first.setdefault(table.fqn.lower(), table)
            if other is not table:
                where = f"on line {other.place.line}" if other.place.file == table.place.file else f"at {other.place}"
                cause = f"`{other.fqn}` is already declared {where}, and letter case tells no names apart"
                self.problems.add(key_path(table), cause)
        for name, table in first.items():
            if name.endswith(_QUARANTINE) and (owner := first.get(name.removesuffix(_QUARANTINE))):
                self.problems.add(key_path(table), f"this name is kept for the quarantine of `{owner.fqn}`")
        former = [table.renamed_from.lower() for table in tables if table.renamed_from]
        for table in tables:
            name, path = (table.renamed_from or "").lower(), (*key_path(table), "renamed_from")
            if name == table.fqn.lower():
                self.problems.add(path, "this is its own name, letter case aside. Rename in two runs, through another")
            elif name in first:
                self.problems.add(path, f"`{first[name].fqn}` is still declared. Give its name anew only after a run")
            elif former.count(name) > 1:
                self.problems.add(path, f"another table is renamed from `{table.renamed_from}` too")
            elif name.startswith("_meta.") or name.endswith(_QUARANTINE):
                self.problems.add(path, f"`{table.renamed_from}` is no table that a pipeline declares")
        return {table.fqn: table for table in sorted(first.values(), key=lambda table: table.fqn)}

    def _with_full_names(self, table: Table, names: TableNames) -> Table:
        def full(name: str, *where: str | int) -> str:
            try:
                if found := names.resolve(name):
                    return found
                cause = f"no table is named `{name}`.{self.problems.nearest(name, names.spellings)}"
            except ConfigError as error:
                cause = str(error)
            self.problems.add((*key_path(table), *where), cause)
            return name

        checks = list(table.checks)
        for index, check in enumerate(checks):
            if check.references:
                target = full(check.references.table, "checks", index, "references", "table")
                reference = check.references.model_copy(update={"table": target})
                checks[index] = check.model_copy(update={"references": reference})
        lists = {
            key: [full(name, key, index) for index, name in enumerate(getattr(table, key))]
            for key in ("depends_on", "ignore_changes", "incremental", "all_rows")
            if getattr(table, key) != "auto"
        }
        return table.with_checks(checks).model_copy(update=lists)


def _dated_by_log(table: Table) -> Table:
    if not (table.captures_log and table.strategy.keeps_versions):
        return table
    return table.model_copy(update={"merge": table.merge.model_copy(update={"history": "log"})})


def _ignoring_row_order(table: Table, system: System | None) -> Table:
    """A row that has only moved to another line or file has not changed."""
    column = system.options.get("row_order") if system and not system.source_type.user_class_option else None
    if (
        table.strategy not in KEYED
        or not isinstance(column, str)
        or column.lower() in map(str.lower, table.business_key)
    ):
        return table
    merge = table.merge.model_copy(update={"ignore_columns": [*table.merge.ignore_columns, column]})
    return table.model_copy(update={"merge": merge})


def _entries(folder: Path) -> list[Path]:
    return list(folder.glob("*")) if os.path.isdir(folder) else []
