"""The graph of a pipeline's tables: who reads whom, found by parsing and never by running."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from pipetree_assets.config.loader import key_path, read_pipeline
from pipetree_assets.config.model import Table
from pipetree_assets.config.names import TableNames
from pipetree_assets.config.pipeline import Pipeline
from pipetree_assets.config.problems import Place, Problems
from pipetree_assets.errors import UsageError, did_you_mean
from pipetree_assets.graph.code_version import Code, hash_of
from pipetree_assets.graph.logic_files import Logic, LogicFiles
from pipetree_assets.graph.logic_scan import ANY_VARIABLE
from pipetree_assets.graph.pii import with_derived_pii
from pipetree_assets.graph.python_code.modules import LocalModules, imported_names, module_words
from pipetree_assets.graph.sql import split_statements
from pipetree_assets.graph.unfiltered import Unfiltered, unfiltered_parents
from pipetree_assets.graph.views import Views
from pipetree_assets.graph.walking import reachable, reversed_edges

_MAX_NESTED_VIEWS = 32
_LIST_PARENTS = "If that is as it should be, list the parents in `depends_on` in place of `auto`"


def load_graph(path: str | Path, variables: Mapping[str, Any] | None = None, *, needs_tables: bool = True) -> "Graph":
    """Raises `ConfigError` with all problems of the file, its logic and its graph."""
    problems, given = Problems(str(path)), variables or {}
    graph = Graph(read_pipeline(problems, given), problems)
    if needs_tables and not graph.pipeline.declared:
        problems.add((), "the file has no tables. Declare one under `LAYER.tables`")
    problems.raise_errors()
    for name in given.keys() - graph.variable_names:
        hint = did_you_mean(str(name), graph.variable_names) or " Declare it there."
        raise UsageError(f"No logic asks for the variable `{name}`, and `vars` does not have it.{hint}")
    return graph


class Graph:
    """Every mapping is by full name, and every list is in name order.

    A view is never built, so `parents`, `children` and `reads` pass through views and name stored tables only.
    `waits_for` and `awaited_by` order the steps of a run, and so also name the views that have checks.
    """

    def __init__(self, pipeline: Pipeline, problems: Problems) -> None:
        self.pipeline, self.file = pipeline, problems.file
        self._names = TableNames(pipeline.declared)
        self._problems, self._files = problems, LogicFiles(pipeline, self._names, problems)
        self.logic: dict[str, Logic] = {}
        # The query of each of a table's `sql` checks, by the check's name.
        self.check_logic: dict[str, dict[str, Logic]] = {}
        # For each table, the parents that `depends_on` leaves out, with the place where its logic reads them.
        self.unlisted: dict[str, dict[str, Place]] = {}
        named = {fqn: self._read(table) for fqn, table in pipeline.declared.items()}
        self._files.cache.save()
        self.views = Views(
            {fqn: self.logic[fqn] for fqn in pipeline.views if fqn in self.logic},
            {fqn: named[fqn] for fqn in pipeline.views},
        )
        # The graph as it is drawn, with the views in it.
        self.declared_parents = {fqn: sorted({*names, *self._read_by_checks(fqn)}) for fqn, names in named.items()}
        self.declared_children = reversed_edges(self.declared_parents)
        self.depth = self._depths()
        self._judge_views()
        self.logic = {fqn: self.views.seen_through(logic) for fqn, logic in self.logic.items()}
        for queries in self.check_logic.values():
            queries |= {name: self.views.seen_through(query) for name, query in queries.items()}
        behind = {fqn: self.views.tables_behind(names) - {fqn} for fqn, names in self.declared_parents.items()}
        self.parents = {fqn: sorted(behind[fqn]) for fqn in pipeline.tables}
        self.children = reversed_edges(self.parents)
        # The same for views too.
        self.reads = {fqn: sorted(behind[fqn]) for fqn in pipeline.declared}
        # The views that a table or view reads, also through other views.
        self.views_read = {fqn: sorted(self.views.among(names)) for fqn, names in named.items()}
        self.waits_for = {
            fqn: sorted({*behind[fqn], *self.views_read[fqn]} & pipeline.runnable.keys()) for fqn in pipeline.runnable
        }
        self.awaited_by = reversed_edges(self.waits_for)
        # The sources of each table's modules. Read now, so that a version describes the files as they were loaded.
        modules = LocalModules(pipeline.base_dir)
        self.modules = {fqn: modules.sources(self._imports(table)) for fqn, table in pipeline.declared.items()}
        for fqn, logic in self.logic.items():
            if logic.language == "python":
                self.logic[fqn] = replace(logic, words=logic.words | self._words_beyond_the_file(fqn))
        self.unfiltered: dict[str, list[Unfiltered]] = {}
        for table in pipeline.tables.values():
            self._judge_reads(table)
        if not problems.has_errors:
            self.pipeline = replace(pipeline, declared=self._with_derived_pii())
        self.variable_names = {*pipeline.variables.declared, *self._files.asked}
        self.warnings = problems.warnings
        self._declarations: dict[str, str] = {}

    def resolve(self, name: str) -> str | None:
        """The full name of a table or view; None outside the pipeline. Raises `ConfigError` if it is ambiguous."""
        return self._names.resolve(name)

    def code_version(self, fqn: str) -> str:
        """Changes with whatever in the table's configuration and code can change its rows."""
        return self.code(fqn).version()

    def code(self, fqn: str) -> Code:
        table, logic = self.pipeline.tables[fqn], self.logic.get(fqn)
        return Code(
            table,
            self.pipeline.system_of(table),
            (logic.language, logic.text, logic.tables) if logic else None,
            self.modules[fqn],
            self.parents[fqn],
            # Python may read a view in a module, where only `depends_on` tells of it.
            views=list({**logic.views, **self.views.queries_behind(table.listed_parents)}.values()) if logic else [],
            checks=[text for query in self.check_logic[fqn].values() for text in query.texts],
            variables=logic.variables if logic else None,
        )

    def version_as_written(self, fqn: str) -> str:
        """This is like the code version, but the variables' values don't count."""
        code, logic = self.code(fqn), self.logic.get(fqn)
        if not (logic and logic.asked):
            return code.version()
        return hash_of(replace(code, logic=None, views=[], variables=None).version(), logic.sources)

    def described_variable(self, name: str) -> list[str]:
        """Gives the value as text. Logic that computes a variable's name depends on all of them."""
        variables = self.pipeline.variables
        return (variables if name == ANY_VARIABLE else variables.only({name})).described()

    def declaration(self, fqn: str) -> str:
        """A hash of how the table and all above it are declared, for `--changed`."""
        known = self._declarations
        if view := self.pipeline.views.get(fqn):
            checks = [check.model_dump(mode="json") for check in view.table_checks]
            queries = [query.texts for query in self.queries_checked(fqn)]
            types = {name: column.type for name, column in view.columns.items() if column.type}
            return hash_of(checks, queries, types, [self.declaration(parent) for parent in self.reads[fqn]])
        for name in (
            [] if fqn in known else sorted(reachable([fqn], self.parents) - known.keys(), key=self.depth.__getitem__)
        ):
            known[name] = self.code(name).declaration([known[parent] for parent in self.parents[name]])
        return known[fqn]

    def queries_checked(self, fqn: str) -> list[Logic]:
        """Returns the SQL on which a view's verdicts depend: its own, its checks' and that of views they refer to."""
        checks = self.pipeline.views[fqn].table_checks
        names = [fqn, *(check.references.table for check in checks if check.references)]
        return [*(self.logic[name] for name in names if name in self.pipeline.views), *self.check_logic[fqn].values()]

    def parents_by_day(self, fqn: str) -> list[str]:
        """Those that are partitioned by a column of the same name as the table is."""
        tables = self.pipeline.tables
        day = (tables[fqn].partition_by or "").lower()
        return [name for name in self.parents[fqn] if day and (tables[name].partition_by or "").lower() == day]

    def incremental_children(self, fqn: str) -> list[Table]:
        """The tables that take this one's changed rows."""
        return [table for table in self.pipeline.tables.values() if fqn in table.incremental]

    def handles_pii(self, fqn: str) -> bool:
        """Whether the table, or one that it reads, has a `pii` column."""
        names = [fqn, *self.reads[fqn], *self.views_that_mark_pii(fqn)]
        return any(self.pipeline.declared[name].is_pii(None) for name in names)

    def is_pii(self, fqn: str, column: str | None) -> bool:
        """Whether the table, or any that it comes from, marks a column of this name; given None, any column."""
        return any(self.pipeline.declared[name].is_pii(column) for name in reachable([fqn], self.reads))

    def views_that_mark_pii(self, fqn: str) -> list[str]:
        """Returns the views that it reads and that say `pii: true` or `pii: false` of a column."""
        columns = {view: self.pipeline.declared[view].columns.values() for view in self.views_read[fqn]}
        return [view for view in columns if any(column.pii or column.is_cleared for column in columns[view])]

    def is_repeatable(self, fqn: str, is_pure: Callable[[Logic], bool] = lambda logic: logic.pure) -> bool:
        """Whether the batch provably depends on nothing but other tables of the pipeline, or its source's files."""
        table = self.pipeline.tables[fqn]
        if system := self.pipeline.system_of(table):
            repeatable = system.source_type.is_listable
        else:
            repeatable = is_pure(self.logic[fqn]) and fqn not in self.logic[fqn].tables
        repeatable &= fqn not in table.references
        if not (repeatable and table.expressions):
            return repeatable
        from pipetree_assets.graph.sql_code.scan import is_pure_expression

        return all(map(is_pure_expression, table.expressions))

    def _read(self, table: Table) -> list[str]:
        """Reads the table's files, and gives its parents."""
        fqn, path, is_auto = table.fqn, key_path(table), table.depends_on == "auto"
        parents = {*table.references, *table.listed_parents}
        if table.logic:
            must_be_sure = _LIST_PARENTS if is_auto or (table.is_view and not parents) else None
            file = self._files.read(table.logic, (*path, "logic"), must_be_sure=must_be_sure)
            self.logic[fqn] = file.logic
            if not (is_auto or table.is_view):
                self.unlisted[fqn] = {
                    n: file.place_of(n) for n in sorted({*file.logic.tables} - parents - file.refs - {fqn})
                }
            parents |= {*file.logic.tables}
        self.check_logic[fqn] = {
            check.name: self._files.read(check.sql, (*path, "checks"), must_be_sure=None).logic
            for check in table.table_checks
            if check.sql
        }
        return sorted((parents - {fqn}) & self.pipeline.declared.keys())

    def _read_by_checks(self, fqn: str) -> set[str]:
        """A view is left out, since it may read the very table that is being checked."""
        names = [name for query in self.check_logic[fqn].values() for name in query.tables]
        names += [check.references.table for check in self.pipeline.declared[fqn].table_checks if check.references]
        return self.views.tables_behind(self.pipeline.declared.keys() & names) - {fqn}

    def _judge_views(self) -> None:
        levels: dict[str, int] = {}
        for fqn in sorted(self.pipeline.views, key=lambda fqn: self.depth.get(fqn, 0)):
            path, logic = (*key_path(self.pipeline.views[fqn]), "logic"), self.logic.get(fqn)
            levels[fqn] = 1 + max((levels.get(name, 0) for name in self.declared_parents[fqn]), default=0)
            if levels[fqn] > _MAX_NESTED_VIEWS:
                self._problems.add(path, f"views are nested past the limit of {_MAX_NESTED_VIEWS} levels. Store one")
                self._problems.raise_errors()
            if logic and fqn in logic.tables:
                self._problems.add(path, "a view can't read itself")
            if logic and not self._problems.has_errors and len(split_statements(logic.text)) > 1:
                self._problems.add(path, "a view is one query. Write its temporary views as `WITH` clauses")

    def _judge_reads(self, table: Table) -> None:
        path, tables = key_path(table), self.pipeline.tables
        if logic := self.logic.get(table.fqn):
            read = {*logic.tables, *(self.views.tables_behind(table.listed_parents) if self.modules[table.fqn] else ())}
            parents = {fqn: tables[fqn] for fqn in sorted(read & tables.keys())}
            faults = unfiltered_parents(table, logic, parents, self.resolve, has_modules=bool(self.modules[table.fqn]))
            found = [] if self._problems.has_errors else list(faults)
            self.unfiltered[table.fqn] = found
            for each in (each for each in found if each.is_likely):
                self._problems.warn((*path, "logic"), f"{each}. A run fails once there are such rows")
        named = {"ignore_changes": table.ignore_changes, "incremental": table.incremental, "checks": table.references}
        named["all_rows"] = [name for name in table.all_rows if name != table.fqn]
        for key, name in ((key, name) for key, names in named.items() for name in names):
            if name in self.pipeline.views:
                behind = ", ".join(self.reads[name]) or "none"
                self._problems.add((*path, key), f"`{name}` is a view. Name a stored table; the view reads {behind}")
            elif name in tables and name not in self.reads[table.fqn] and key != "checks":
                self._problems.add((*path, key), f"`{name}` is no parent of this table")

    def _words_beyond_the_file(self, fqn: str) -> frozenset[str]:
        """Python may name a column in a module, or in a view that only a module reads."""
        views = self.views.queries_behind(self.pipeline.declared[fqn].listed_parents)
        return frozenset[str]().union(
            *map(module_words, self.modules[fqn].values()), *(self.logic[v].words for v in views)
        )

    def _with_derived_pii(self) -> dict[str, Table]:
        tables = dict(self.pipeline.declared)
        for fqn in sorted(self.logic, key=self.depth.__getitem__):
            parents = {parent: tables[parent] for parent in [*self.reads[fqn], *self.views_that_mark_pii(fqn)]}
            tables[fqn] = with_derived_pii(tables[fqn], self.logic[fqn], parents, self.resolve)
        return tables

    def _imports(self, table: Table) -> list[str]:
        if (logic := self.logic.get(table.fqn)) and logic.language == "python":
            return imported_names(logic.text)
        system = self.pipeline.system_of(table)
        reader = system and system.options.get(system.source_type.user_class_option or "")
        return [reader.replace(":", ".")] if isinstance(reader, str) else []

    def _depths(self) -> dict[str, int]:
        """The length of the longest path to each table. Reports cycles that share no table."""
        parents = dict(self.declared_parents)
        depth: dict[str, int] = {}
        for _ in range(20):
            try:
                for fqn in TopologicalSorter(parents).static_order():
                    depth[fqn] = max((depth[parent] + 1 for parent in parents[fqn]), default=0)
                break
            except CycleError as error:
                cycle = error.args[1]
                path = (*key_path(self.pipeline.declared[cycle[0]]), "depends_on")
                self._problems.add(path, f"these tables form a cycle, each feeding the next: {' -> '.join(cycle)}")
                parents |= {fqn: [] for fqn in cycle}
        return depth
