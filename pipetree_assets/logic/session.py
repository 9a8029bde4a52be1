"""Runs a table's SQL or Python in a session where the pipeline's tables go by their names."""

import ast
import re
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from pipetree_assets.engine.base import Engine
from pipetree_assets.engine.dialect import OnDoubt
from pipetree_assets.engine.pyspark_private.sessions import answer_table_reads
from pipetree_assets.errors import LogicError
from pipetree_assets.graph.jinja import find_jinja
from pipetree_assets.graph.logic_files import Logic
from pipetree_assets.graph.sql import bind_tables, created_view, placed_statements, require_read_only, sql_words
from pipetree_assets.logic.handover.messages import ViewQuery
from pipetree_assets.logic.mistakes import naming_the_line

_FOR_NAME = "_pipetree_for_name"
# What a name stands for: a table's full name and rows, a view, or nothing of ours.
Found = tuple[str, DataFrame] | ViewQuery | None


class LogicSession:
    def __init__(
        self,
        engine: Engine,
        session: SparkSession,
        rows_of: Callable[[str], Found],
        on_doubt: OnDoubt,
    ) -> None:
        """`rows_of` takes a name as it is written."""
        self._engine, self._session, self._rows_of, self._on_doubt = engine, session, rows_of, on_doubt
        self._sql, self._table = session.sql, session.read.table
        self._views: dict[tuple[str, frozenset[str]], str] = {}
        self._own_views: set[str] = set()
        # The parents' columns that the logic itself does not see, and those that its views don't unless they name them.
        self._hidden = self._hidden_in_views = frozenset[str]()

    def run(self, logic: Logic, folder: Path) -> DataFrame:
        self._hidden, self._hidden_in_views = logic.hidden if logic.hides_load_columns else frozenset(), logic.hidden
        return self._run_sql(logic) if logic.language == "sql" else self._run_python(logic, folder)

    def _run_sql(self, logic: Logic) -> DataFrame:
        if jinja := find_jinja(logic.text):
            raise LogicError(f"{jinja[0]}.")
        result = None
        for statement, above in placed_statements(logic.text):
            require_read_only(statement, self._own_views)
            with naming_the_line(statement, logic.path.name, above):
                result = self._run_statement(statement, partial(self._engine.read_only_sql, self._session))
        if result is None or not result.columns:
            raise LogicError("The SQL does not end with a query. Make its last statement a SELECT.")
        return result

    def _statement(self, statement: str, *args: Any, **kwargs: Any) -> DataFrame:
        # With arguments, PySpark formats the text, and `{{` stands for one brace.
        if not kwargs and (jinja := find_jinja(statement)):
            raise LogicError(f"{jinja[0]}.")
        return self._run_statement(statement, lambda text: self._sql(text, *args, **kwargs))

    def _run_statement(self, statement: str, sql: Callable[[str], DataFrame]) -> DataFrame:
        bound = bind_tables(statement, self._view_for, self._own_views)
        result = self._engine.run_statement(sql, self._session, bound, self._on_doubt)
        if view := created_view(statement):
            self._own_views.add(view)
        return result

    def _view_for(self, name: str) -> str | None:
        return None if self._is_temporary_view(name) else self._stand_in(name)

    def _stand_in(self, name: str, hidden: frozenset[str] | None = None) -> str | None:
        """Names a temporary view with the rows of one of our tables or views. `hidden` is for a read within a view."""
        if (found := self._rows_of(name)) is None:
            return None
        fqn = found.fqn if isinstance(found, ViewQuery) else found[0]
        if hidden is None:
            hidden = self._hidden_in_views if isinstance(found, ViewQuery) else self._hidden
        if (fqn, hidden) not in self._views:
            rows = self._view_rows(found, hidden) if isinstance(found, ViewQuery) else _without(found[1], hidden)
            view = re.sub(r"\W", "_", fqn.lower().replace(".", "__"))
            self._views[fqn, hidden] = f"pipetree{len(self._views)}_{view}"
            rows.createOrReplaceTempView(self._views[fqn, hidden])
        return self._views[fqn, hidden]

    def _view_rows(self, view: ViewQuery, hidden: frozenset[str]) -> DataFrame:
        stand_in = partial(self._stand_in, hidden=hidden - sql_words(view.sql))
        statement, above = placed_statements(view.sql)[0]
        # The temporary views of the logic that reads it hide no table from it.
        bound = bind_tables(statement, stand_in, set())
        try:
            with naming_the_line(statement, view.fqn, above):
                return self._engine.run_statement(self._sql, self._session, bound, self._on_doubt)
        except Exception as error:
            error.add_note(f"(in the view {view.fqn})")
            raise

    def _is_temporary_view(self, name: str) -> bool:
        if "." in name or name.strip("`").lower() in self._own_views:
            return "." not in name
        # Python can make views that pass no statement of ours.
        is_python = "sql" in vars(self._session)
        return is_python and any(
            view.isTemporary and view.name.lower() == name.strip("`").lower()
            for view in self._session.catalog.listTables()
        )

    def _read(self, name: str) -> DataFrame:
        found = None if self._is_temporary_view(name) else self._rows_of(name)
        if found is None:
            return self._table(name)
        if isinstance(found, ViewQuery):
            fqn, rows = found.fqn, self._view_rows(found, self._hidden)
        else:
            fqn, rows = found[0], _without(found[1], self._hidden)
        # A frame of its own for each read, so that a table can be joined with itself.
        return rows.alias(fqn.rpartition(".")[2])

    def _run_python(self, logic: Logic, folder: Path) -> DataFrame:
        answer_table_reads(self._session, self._statement, self._read)
        scope = {"__name__": "__main__", "__file__": str(logic.path), "spark": self._session, _FOR_NAME: self._for_name}
        scope |= {"run": logic.run}
        scope |= {"var": logic.variables.value} if logic.variables else {}
        code = compile(ast.fix_missing_locations(_ForNameCalls().visit(ast.parse(logic.text))), logic.path, "exec")
        try:
            with self._engine.running_python(self._session, folder, self._on_doubt):
                exec(code, scope)
        except SystemExit as stop:
            raise LogicError(
                f"{logic.path.name} called exit({stop.code!r}). Raise an error, or assign `result`."
            ) from None
        except Exception as error:
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(logic.path)
            ]
            error.add_note(f"({logic.path.name}, line {lines[-1]})" if lines else f"({logic.path.name})")
            raise
        result = scope.get("result")
        if not isinstance(result, DataFrame):
            kind = type(result)
            found = f"a {kind.__module__.partition('.')[0]}.{kind.__name__}" if "result" in scope else "not set"
            found += ". Convert it with spark.createDataFrame" if kind.__name__ in ("DataFrame", "Table") else ""
            raise LogicError(f"{logic.path.name} must assign a Spark DataFrame to `result`, which is {found}.")
        return self._engine.accept_frame(result, self._on_doubt)

    def _for_name(self, delta_table: Any, sparkSession: SparkSession, tableOrViewName: str) -> Any:
        if self._rows_of(tableOrViewName) is None:
            return delta_table.forName(sparkSession, tableOrViewName)
        return _ReadOnlyDeltaTable(self._read(tableOrViewName))


def _without(rows: DataFrame, columns: frozenset[str]) -> DataFrame:
    return rows.drop(*sorted(columns)) if columns else rows


class _ReadOnlyDeltaTable:
    def __init__(self, rows: DataFrame) -> None:
        self._rows = rows

    def toDF(self) -> DataFrame:
        return self._rows

    def alias(self, name: str) -> "_ReadOnlyDeltaTable":
        return _ReadOnlyDeltaTable(self._rows.alias(name))

    def __getattr__(self, name: str) -> Any:
        raise LogicError(f"Logic only reads the pipeline's tables, so DeltaTable.{name} is not available. Use toDF().")


class _ForNameCalls(ast.NodeTransformer):
    """`DeltaTable.forName` asks a catalog, where our tables need not be."""

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and ast.unparse(node.func).endswith("DeltaTable.forName"):
            node.args.insert(0, node.func.value)
            node.func = ast.Name(_FOR_NAME, ast.Load())
        return node
