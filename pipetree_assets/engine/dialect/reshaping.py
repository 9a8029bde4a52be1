"""PIVOT and UNPIVOT as plain queries."""

from sqlglot import exp

from pipetree_assets.engine.dialect.rules.aggregates import AGGREGATES
from pipetree_assets.engine.dialect.syntax import parse, written
from pipetree_assets.engine.dialect.terms import quoted
from pipetree_assets.engine.sql_text import quote

# The name under which those queries find their input.
RESHAPED = "_reshaped"


def as_select(pivot: exp.Expr, columns: list[str]) -> exp.Expr:
    used = {column.name.lower() for column in pivot.find_all(exp.Column)}
    kept = [quote(name) for name in columns if name.lower() not in used]
    return parse((_unpivot if pivot.args.get("unpivot") else _pivot)(pivot, pivot.args["fields"][0], kept))


def _items(node: exp.Expr) -> list[exp.Expr]:
    return node.expressions if isinstance(node, exp.Tuple) else [node.unnest()]


def _pivot(pivot: exp.Expr, choice: exp.Expr, kept: list[str]) -> str:
    cells = []
    for entry in choice.expressions:
        values = _items(entry.unalias())
        test = " AND ".join(f"{written(a)} <=> {written(b)}" for a, b in zip(_items(choice.this), values, strict=False))
        labels = ["null" if isinstance(value, exp.Null) else value.name or written(value).lower() for value in values]
        heading = entry.alias or (labels[0] if len(labels) == 1 else f"{{{', '.join(labels)}}}")
        for measure in pivot.expressions:
            name = heading if len(pivot.expressions) == 1 else f"{heading}_{measure.alias or written(measure)}"
            cell = parse(written(measure.unalias()))
            cell = cell.transform(lambda node, test=test: _filtered(node, test))
            cells.append(f"CASE WHEN count_if({test}) > 0 THEN {written(cell)} END AS {quote(name)}")
    return f"SELECT {', '.join(kept + cells)} FROM {RESHAPED}" + (f" GROUP BY {', '.join(kept)}" if kept else "")


def _filtered(node: exp.Expr, test: str) -> exp.Expr:
    is_aggregate = isinstance(node, exp.Anonymous) and node.name.lower() in AGGREGATES
    return parse(f"{written(node)} FILTER (WHERE {test})") if is_aggregate else node


def _unpivot(pivot: exp.Expr, choice: exp.Expr, kept: list[str]) -> str:
    targets = [written(target) for target in _items(pivot.expressions[0])]
    selects = []
    for entry in choice.expressions:
        values = _items(entry.unalias())
        heading = f"{quoted(entry.alias or '_'.join(value.name for value in values))} AS {written(choice.this)}"
        cells = [f"{written(value)} AS {target}" for value, target in zip(values, targets, strict=False)]
        present = " OR ".join(f"{written(value)} IS NOT NULL" for value in values)
        where = "" if pivot.args.get("include_nulls") else f" WHERE {present}"
        selects.append(f"SELECT {', '.join([*kept, heading, *cells])} FROM {RESHAPED}{where}")
    return " UNION ALL ".join(selects)
