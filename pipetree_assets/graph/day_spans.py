"""Whether a day of a partitioned table needs other days of its parents than its own and its lookback days.

Such logic, say each day's share of a total, must see its parents whole. SQL has to prove that it does not, by the proof
for slices with the day as the key. Where the table sets `lookback_days`, and in Python, we look for what plainly does.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from sqlglot import exp

from pipetree_assets.config.model import Table
from pipetree_assets.errors import ConfigError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.python_code.day_spans import equates_days, spans_in_python
from pipetree_assets.graph.python_code.flow import Flow
from pipetree_assets.graph.python_code.scan import parse_or_empty
from pipetree_assets.graph.slicing.choice import Schemas, slicing_by
from pipetree_assets.graph.slicing.cuts import Cut
from pipetree_assets.graph.sql import quote
from pipetree_assets.graph.sql_code.statement import split


def span_of(graph: Graph, table: Table, parents: Collection[str], schemas: Schemas | None = None) -> str | None:
    """Names what in the logic may reach across these parents' days. Without `schemas`, it must plainly do so."""
    if not parents:
        return None
    logic, day = graph.logic[table.fqn], (table.partition_by or "").lower()
    is_declared = "lookback_days" in table.model_fields_set

    def is_cut(name: str) -> bool:
        with suppress(ConfigError):
            return not graph.views.tables_behind(filter(None, [graph.resolve(name)])).isdisjoint(parents)
        return False

    def in_sql(texts: Sequence[str], is_cut: Callable[[str], bool] = is_cut) -> str | None:
        return next((what for text in texts for what in _totals(text, day, table.lookback_days, is_cut)), None)

    def in_python_sql(text: str) -> str | None:
        return in_sql([text], bool) or ("a join across days" if _joins_days(text, day, is_cut) else None)

    if logic.language == "python":
        views = {**logic.views, **graph.views.queries_behind(table.listed_parents)}
        sources: list[str | bytes] = [] if is_declared else [logic.text, *graph.modules[table.fqn].values()]
        calls = spans_in_python(Flow(map(parse_or_empty, sources)), day, is_cut, in_python_sql)
        return in_sql(list(views.values())) or next(calls, None)
    slicing = slicing_by(graph, table, schemas or {}, day)
    obstacle = slicing.obstacle or next((slicing.whole[fqn] for fqn in parents if fqn in slicing.whole), None)
    if not obstacle and all(_is_of_the_day(cut, day) for cut in slicing.cuts if cut.table in parents):
        return None
    unproven = None if is_declared or schemas is None else obstacle or f"rows that no `=` ties to the same `{day}`"
    return in_sql(logic.texts) or unproven


def why_it_fails(table: Table, span: str) -> str:
    """Explains why a table with `ignore_changes` can't have logic that reaches across days."""
    is_declared = "lookback_days" in table.model_fields_set
    return (
        f"The logic has {span}, so all days would be computed again, which `ignore_changes` forbids. "
        "Store that part in a table of its own, and add it to `ignore_changes`."
    ) + ("" if is_declared else " If a day needs no other days, write `lookback_days: 0`.")


def _is_of_the_day(cut: Cut, day: str) -> bool:
    """Says whether all rows that the cut takes have the day that is being built."""
    name = re.escape(quote(day))
    is_day = re.compile(rf"(?i){name}|(try_)?cast\({name} as (date|string)\)|to_date\({name}\)").fullmatch
    others = [other for own, other in zip(cut.values, cut.anchor_values, strict=True) if is_day(own)]
    return any(map(is_day, others)) and _is_of_the_day(cut.anchor, day) if cut.anchor else bool(others)


def _totals(text: str, day: str, lookback: int, is_cut: Callable[[str], bool]) -> Iterator[str]:
    """`is_cut` says of a table's name whether the SQL would see only some of its days."""
    cut_names: set[str] = set()

    def reads_cut(query: exp.Expr) -> bool:
        names = (".".join(quote(part.name) for part in table.parts) for table in query.find_all(exp.Table))
        return any(name.lower() in cut_names or is_cut(name) for name in names)

    for statement, _ in split(text):
        if (tree := statement.tree) is None:
            continue
        for cte in tree.find_all(exp.CTE, bfs=False):
            cut_names |= {quote(cte.alias.lower())} if reads_cut(cte.this) else set()
        for select in tree.find_all(exp.Select):
            if any(map(reads_cut, filter(None, [select.args.get("from_"), *(select.args.get("joins") or ())]))):
                yield from _totals_of_select(select, day, lookback)
        cut_names |= {quote(statement.created_view)} if statement.created_view and reads_cut(tree) else set()


def _totals_of_select(select: exp.Select, day: str, lookback: int) -> Iterator[str]:
    own = [node for node in select.find_all(exp.Window, exp.AggFunc, exp.Column) if node.parent_select is select]
    # A window that only names another is judged by that one.
    for window in (node for node in own if isinstance(node, exp.Window) and not node.args.get("alias")):
        by = {part.name.lower() for part in window.args.get("partition_by") or []}
        if day not in by and not _is_within(window, day, lookback):
            yield "a window across days"
    if any(isinstance(node, exp.AggFunc) and not node.find_ancestor(exp.Window) for node in own):
        days = [node for node in own if isinstance(node, exp.Column) and node.name.lower() == day]
        is_grouped = any(node.parent is select or isinstance(node.parent, exp.Alias | exp.Group) for node in days)
        # A subquery may be tied to the day of the row that it is for.
        is_tied = sum(node.find_ancestor(exp.Where) is not None for node in days) > 1
        is_named = select.args.get("group") and day in map(str.lower, select.named_selects)
        if not (is_grouped or is_tied or is_named):
            yield "an aggregate across days"
    if select.args.get("limit"):
        yield "a LIMIT across days"


def _is_within(window: exp.Window, day: str, lookback: int) -> bool:
    """Says whether the window's frame is a range of days that ends with the row's own, within the lookback."""
    frame, order = window.args.get("spec"), window.args.get("order")
    if not (frame and order and frame.text("kind").lower() == "range"):
        return False
    start = frame.args["start"]
    reach = re.search(r"\d+", start if isinstance(start, str) else start.sql())
    is_by_day = any(column.name.lower() == day for column in order.find_all(exp.Column))
    # In an order of another unit, such as seconds, the frame's length says nothing to us.
    is_covered = reach is not None and (int(reach[0]) <= lookback or (lookback > 0 and not is_by_day))
    return is_covered and "following" not in frame.sql().lower()


def _joins_days(text: str, day: str, is_cut: Callable[[str], bool]) -> bool:
    """Says whether SQL inside Python joins two readings of such parents, and nowhere equates their days."""
    reads = [read for statement, _ in split(text) for read in statement.reads if is_cut(read.name)]
    is_stacked = len(re.findall(r"(?i)\bunion\b", text)) >= len(reads) - 1
    is_tied = equates_days(text, day) or re.search(rf"(?i)\busing\s*\([^)]*\b{re.escape(day)}\b", text)
    return not (is_stacked or is_tied)
