"""Finds the calls by which Python logic may reach from one day into another. It errs on the side of finding one."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from pipetree_assets.graph.python_code.flow import Flow
from pipetree_assets.graph.python_code.scan import words_in

_GROUPINGS = {"groupBy", "groupby", "partitionBy", "dropDuplicates", "drop_duplicates"}
_OF_ALL_ROWS = {"rollup", "cube", "limit", "collect", "first", "head", "take", "tail", "toPandas", "approxQuantile"}
_OF_ALL_ROWS |= {"toLocalIterator", "toArrow", "isEmpty"}
_AGGREGATES = {"agg", "sum", "avg", "mean", "median", "min", "max", "stddev", "variance", "min_by", "max_by"}
_AGGREGATES |= {"count", "countDistinct", "count_distinct", "count_if", "approx_count_distinct", "sum_distinct"}
_AGGREGATES |= {"collect_list", "collect_set", "percentile", "percentile_approx"}


def spans_in_python(
    flow: Flow, day: str, is_cut: Callable[[str], bool], in_sql: Callable[[str], str | None]
) -> Iterator[str]:
    """`is_cut` says of a table's name whether the logic would see only some of its days."""
    judge = _Judge(flow, day, is_cut)
    calls = [(call, method.attr, method.value) for call, method in flow.method_calls]
    imports = (node for node in flow.nodes if isinstance(node, ast.ImportFrom) and "pyspark" in (node.module or ""))
    imported = {alias.asname or alias.name: alias.name for node in imports for alias in node.names}
    imported |= {name: name for name in _AGGREGATES if "*" in imported}
    for node in flow.nodes:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in imported:
            calls.append((node, imported[node.func.id], node.func))
    # The function before `over`, and those in `agg`, are judged by their window or their grouping.
    judged: list[ast.AST] = [owner for _, name, owner in calls if name == "over"]
    judged += [part for call, name, _ in calls if name == "agg" for part in [*call.args, *call.keywords]]
    passed = {part for node in judged for part in ast.walk(node)}
    for call, name, owner in calls:
        if call in passed:
            continue
        if judge.is_across(call, name, owner):
            yield f"`{name}` across days"
        texts = [str(part.value) for part in call.args[1:] if isinstance(part, ast.Constant)]
        first = flow.texts.get(call)
        try:
            if name == "sql" and (what := in_sql(first) if first else "SQL that is known only at run time"):
                yield what
        except ValueError:
            yield "SQL that is known only at run time"
        for text in filter(None, [first, *texts]) if name in ("expr", "selectExpr") else ():
            with suppress(ValueError):
                yield from filter(None, [in_sql(f"select {text} from t")])


def equates_days(sql: str, day: str) -> bool:
    column = rf"(\w+\.)?`?{re.escape(day)}\b`?"
    return re.search(rf"(?i)\b{column}\s*(==?|<=>)\s*{column}(?!\s*[-+])", sql) is not None


class _Judge:
    def __init__(self, flow: Flow, day: str, is_cut: Callable[[str], bool]) -> None:
        self._flow, self._day, self._is_cut = flow, day, is_cut

    def is_across(self, call: ast.Call, name: str, owner: ast.expr) -> bool:
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        if name in _GROUPINGS:
            # Without arguments, `dropDuplicates` compares all columns.
            return bool(arguments or not name.startswith("drop")) and not any(map(self._is_day, arguments))
        if name in ("join", "crossJoin") and arguments:
            return not any(map(self._ties_days, arguments[1:])) and all(map(self._reads_cut, [owner, arguments[0]]))
        if name in _AGGREGATES:
            made_by = (getattr(getattr(value, "func", None), "attr", "") for value in self._flow.values_of(owner))
            return not set(made_by) <= {"groupBy", "groupby", "pivot"}
        if name == "over":
            return not any("partitionby" in self._words(window) for window in arguments)
        # Rows that are moved to another day, as to join each day with the one before.
        if name == "withColumn" and len(arguments) == 2 and self._is_day(arguments[0]):
            return not self._is_day(arguments[1]) and self._reads_cut(owner)
        if name == "alias" and any(map(self._is_day, arguments)):
            return not self._is_day(owner) and self._day in self._words(owner)
        return name in _OF_ALL_ROWS

    def _is_day(self, node: ast.expr, depth: int = 0) -> bool:
        """Says whether the node is the day's column as it is, or a list that has it. A month made of it is neither."""
        match node:
            case ast.Constant(value=str() as name) | ast.Attribute(attr=name):
                return name.lower().rpartition(".")[2] == self._day
            case ast.Name() if depth < 5:
                return all(self._is_day(value, depth + 1) for value in self._flow.values_of(node))
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                return any(self._is_day(part, depth) for part in parts)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return any(isinstance(part, ast.List) and self._is_day(part, depth) for part in (left, right))
            case (
                ast.Starred(value=inner)
                | ast.Subscript(slice=inner)
                | ast.Call(func=ast.Attribute(value=inner, attr="alias" | "cast"))
                | ast.Call(func=ast.Attribute(attr="col" | "to_date") | ast.Name(id="col" | "to_date"), args=[inner])
            ):
                return self._is_day(inner, depth)
        return False

    def _ties_days(self, condition: ast.expr) -> bool:
        for part in (part for value in self._flow.values_of(condition) for part in ast.walk(value)):
            match part:
                case (
                    ast.Compare(left=left, ops=[ast.Eq()], comparators=[right])
                    | ast.Call(func=ast.Attribute(value=left, attr="eqNullSafe"), args=[right])
                ) if self._is_day(left) and self._is_day(right):
                    return True
                case ast.Constant(value=str() as text) if equates_days(text, self._day):
                    return True
        return self._is_day(condition)

    def _reads_cut(self, node: ast.expr) -> bool:
        names = self._flow.table_names_behind(node)
        return names is None or any(map(self._is_cut, names))

    def _words(self, node: ast.expr) -> set[str]:
        return set().union(*map(words_in, self._flow.behind(node)))
