"""Finds the parents whose closed versions or deleted rows a table's logic takes for live ones."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.errors import ConfigError
from pipetree_assets.graph.logic_files import Logic
from pipetree_assets.graph.python_code.flow import Flow
from pipetree_assets.graph.python_code.scan import parse_python, words_in

_HISTORY_COLUMNS = ("_is_current", "_valid_from", "_valid_to")


class DeadRows(Enum):
    CLOSED = "reads every version of {}, closed and deleted ones too"
    DELETED = "reads the deleted rows of {} too"
    # Only `incremental` shows these.
    REMOVED = "takes the rows that {} has lost for live ones"


@dataclass(frozen=True)
class Unfiltered:
    parent: str
    rows: DeadRows
    advice: str
    # Whether the pipeline file gives reason to expect such rows, and their being taken for live ones.
    is_likely: bool = True

    def __str__(self) -> str:
        meant = f"or if that is meant, add `all_rows: [{self.parent}]`"
        return f"{self.rows.value.format(self.parent)}. {self.advice}; {meant}"


def unfiltered_parents(
    table: Table, logic: Logic, parents: Mapping[str, Table], resolve: Callable[[str], str | None], *, has_modules: bool
) -> Iterator[Unfiltered]:
    judged = {fqn: parent for fqn, parent in parents.items() if fqn not in table.all_rows}
    heeded = _heeded(table, logic, judged, resolve, has_modules)
    for fqn, parent in judged.items():
        is_incremental, names = fqn in table.incremental, heeded[fqn]
        if is_incremental and "_is_deleted" not in names:
            # Only a run can tell whether `*` or Python hands the flag on.
            may_keep_flag = logic.language != "sql" or any(re.search(r"(?i)(select|[.,])\s*\*", t) for t in logic.texts)
            yield Unfiltered(fqn, DeadRows.REMOVED, "Select `_is_deleted`, or filter on it", not may_keep_flag)
        if is_incremental and not table.strategy.is_idempotent:
            continue
        if parent.strategy.keeps_versions and names <= {"_is_deleted"}:
            yield Unfiltered(fqn, DeadRows.CLOSED, f"Filter on `_is_current{' or _is_deleted' * is_incremental}`")
        elif parent.strategy is Strategy.SCD1 and not (names or is_incremental):
            flags = parent.flags_deletes or bool(parent.incremental and parent.merge.delete_mode == "soft")
            yield Unfiltered(fqn, DeadRows.DELETED, "Filter on `not _is_deleted`", flags)


def _heeded(
    table: Table, logic: Logic, parents: Mapping[str, Table], resolve: Callable[[str], str | None], has_modules: bool
) -> dict[str, set[str]]:
    """Finds the columns by which the logic tells each parent's rows apart. A surrogate key picks one row."""
    named = {fqn: _telling_columns(parent) & logic.words for fqn, parent in parents.items()}
    if not any(named.values()):
        return named
    if logic.language == "python":
        return named if has_modules else _heeded_in_python(logic, named, resolve)
    from pipetree_assets.graph.sql_code.tracing import Traced, Tracer, Untraceable

    tables = {fqn: Traced.of_table(fqn, names, is_open=True) for fqn, names in named.items()}
    tracer = Tracer(resolve, tables, logic.views, tells_readings_apart=True)
    try:
        tracer.result_of(logic.text)
    except Untraceable:
        return named

    def heeded_in(reading: str, fqn: str) -> set[str]:
        # To select a version's surrogate key is not to pick a version by it.
        key = _surrogate(parents[fqn]) if parents[fqn].strategy.keeps_versions else None
        return {name for name in named[fqn] if (reading, name) in (tracer.matched if name == key else tracer.used)}

    def weakest(fqn: str) -> set[str]:
        """A table that is joined with itself needs a filter on each side."""
        found = [heeded_in(reading, fqn) for reading in tracer.readings[fqn]]
        if fqn in table.incremental:
            return set().union(*found)
        return min(found, key=lambda names: (bool(names - {"_is_deleted"}), bool(names)), default=set())

    return {fqn: weakest(fqn) for fqn in named}


def _heeded_in_python(
    logic: Logic, named: dict[str, set[str]], resolve: Callable[[str], str | None]
) -> dict[str, set[str]]:
    """A name counts for all parents, unless it stands only in filters on frames that are plainly of other ones."""
    if logic.views or any("temp" in word and word.endswith(("view", "table")) for word in logic.words):
        return named
    tree = parse_python(logic.text)
    # The other words are those of its variables.
    elsewhere, flow = {*logic.words} - words_in(tree), Flow([tree])
    spelled = {_table_called(name, resolve) for name in flow.table_names_behind(tree) or ()}
    heeded = {fqn: set() if fqn in spelled else {*names} for fqn, names in named.items()}
    for call, method in flow.method_calls:
        names = flow.table_names_behind(method.value) if method.attr in ("filter", "where") else None
        if tables := {fqn for name in names or () if (fqn := _table_called(name, resolve))}:
            for fqn in tables & heeded.keys():
                heeded[fqn].update(*map(words_in, call.args))
            # What is left in the tree counts for all.
            call.args = []
    elsewhere |= words_in(tree)
    return {fqn: names & (heeded[fqn] | elsewhere) for fqn, names in named.items()}


def _table_called(name: str, resolve: Callable[[str], str | None]) -> str | None:
    with suppress(ConfigError):
        return resolve(name)
    return None


def _telling_columns(parent: Table) -> set[str]:
    return {"_is_deleted", _surrogate(parent), *(_HISTORY_COLUMNS if parent.strategy.keeps_versions else ())}


def _surrogate(table: Table) -> str:
    return (table.surrogate_key or "").lower()
