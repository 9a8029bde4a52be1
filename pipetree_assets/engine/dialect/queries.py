"""Reads a whole query: WITH, set operations and VALUES."""

from dataclasses import replace
from functools import partial
from uuid import uuid4

from sqlglot import exp

from pipetree_assets.engine.dialect import datatypes as types
from pipetree_assets.engine.dialect.expressions import ExpressionReader
from pipetree_assets.engine.dialect.proven import key_uses
from pipetree_assets.engine.dialect.rules.casts import cast, unified
from pipetree_assets.engine.dialect.scopes import Namespace, Output, Relation, UnreadableError, verbatim
from pipetree_assets.engine.dialect.selects import limits, read_select
from pipetree_assets.engine.dialect.terms import Kind, Sail, checked_key
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import LogicError

# Spark's own limits on a recursive query.
_MOST_LEVELS, _MOST_ROWS = 100, 1_000_000


def expression_reader(sail: Sail, scope: Namespace) -> ExpressionReader:
    return ExpressionReader(sail, scope, partial(read_query, sail))


def read_query(sail: Sail, node: exp.Expr, outer: Namespace, as_scalar: bool = False) -> Relation:
    scope = Namespace(outer=outer, tables=outer.tables, with_clause=outer.with_clause)
    definitions = []
    if clause := node.args.get("with_"):
        node.set("with_", None)
        for table in clause.expressions:
            name, names = table.alias.lower(), table.alias_column_names
            recurs = clause.recursive and any(used.name.lower() == name for used in table.this.find_all(exp.Table))
            relation = _recursive(sail, table, scope) if recurs else read_query(sail, table.this, scope)
            own = quote(f"{name}_{len(scope.with_clause)}" if name in scope.tables else name)
            columns = f"({', '.join(map(quote, names))})" if names else ""
            definitions.append(f"{own}{columns} AS ({relation.text})")
            sail.rewritten |= name != table.alias
            tables = scope.tables | {name: Relation(own, relation.renamed(names).outputs)}
            scope = replace(scope, tables=tables, with_clause=[*scope.with_clause, definitions[-1]])
    relation = _body(sail, node, scope, as_scalar)
    return replace(relation, text=f"WITH {', '.join(definitions)} {relation.text}") if definitions else relation


def _body(sail: Sail, node: exp.Expr, scope: Namespace, as_scalar: bool) -> Relation:
    match node:
        case exp.Select():
            return read_select(expression_reader(sail, scope), node, as_scalar=as_scalar)
        case exp.Subquery() if not node.args.get("pivots") and not node.args.get("joins"):
            relation = read_query(sail, node.this, scope, as_scalar)
        case exp.SetOperation():
            relation = _set_operation(sail, node, scope)
        case exp.Values():
            relation = _values(expression_reader(sail, scope), node)
        case _:
            raise UnreadableError(node.key)
    if not node.args.get("order") and not limits(node):
        return relation
    rest = exp.Select(expressions=[exp.Star()], **{part: node.args.get(part) for part in ("order", "limit", "offset")})
    tables = scope.tables | {"_rows": replace(relation, text=f"({relation.text})")}
    return read_query(sail, rest.from_("_rows", copy=False), replace(scope, tables=tables))


def _values(reader: ExpressionReader, node: exp.Values) -> Relation:
    rows = [[reader.read(cell) for cell in list(row.expressions)] for row in node.expressions]
    if len(set(map(len, rows))) > 1:
        raise LogicError("The rows of `VALUES` differ in length.")
    columns = [unified(cells) for cells in zip(*rows, strict=True)]
    cells = zip(*(terms for terms, _ in columns), strict=True)
    text = ", ".join(f"({', '.join(map(reader.sail.text, row))})" for row in cells)
    return Relation(f"VALUES {text}", [Output(f"col{n}", verbatim("", kind)) for n, (_, kind) in enumerate(columns, 1)])


def _set_operation(sail: Sail, node: exp.SetOperation, scope: Namespace) -> Relation:
    left, right = read_query(sail, node.this, scope), read_query(sail, node.expression, scope)
    if len(left.outputs) != len(right.outputs):
        counts = f"{len(left.outputs)} and {len(right.outputs)}"
        raise LogicError(f"The two sides of `{node.key.upper()}` have {counts} columns; they need the same number.")
    kinds = [types.common([a.term.type, b.term.type]) for a, b in zip(left.outputs, right.outputs, strict=True)]
    outputs = [Output(output.name, verbatim("", kind)) for output, kind in zip(left.outputs, kinds, strict=True)]
    operator = node.key.upper() + ("" if node.args.get("distinct") else " ALL")
    sail.use(operator)
    sail.uses.append(key_uses([] if operator == "UNION ALL" else [output.term for output in outputs]))
    first, second = (_as_types(sail, side, kinds, are_keys=operator != "UNION ALL") for side in (left, right))
    is_chain = type(node.this) is type(node) and first == left.text
    return Relation(f"{first if is_chain else f'({first})'} {operator} ({second})", outputs)


def _as_types(sail: Sail, relation: Relation, kinds: list[Kind], *, are_keys: bool = False) -> str:
    columns = [verbatim(f"_c{n}", output.term.type) for n, output in enumerate(relation.outputs)]
    casts = [cast(column, kind) for column, kind in zip(columns, kinds, strict=True)]
    casts = list(map(checked_key, casts)) if are_keys else casts
    if casts == columns:
        return relation.text
    pairs = zip(casts, relation.outputs, strict=True)
    shown = ", ".join(f"{sail.text(term)} AS {quote(output.name)}" for term, output in pairs)
    return f"SELECT {shown} FROM ({relation.text}) AS _side({', '.join(map(sail.text, columns))})"


def _recursive(sail: Sail, table: exp.Expr, scope: Namespace) -> Relation:
    """Sail has no recursion, so each level is computed now, from the level before."""
    import pyarrow as pa

    sail.use("WITH RECURSIVE")
    union = table.this.unnest()
    if not isinstance(union, exp.Union) or union.args.get("distinct"):
        raise LogicError(f"The recursive query `{table.alias}` must be a `UNION ALL` of a start and a step.")
    start = read_query(sail, union.this, scope).renamed(table.alias_column_names)
    view, names = f"_recursion_{uuid4().hex}", [output.name for output in start.outputs]
    tables = scope.tables | {table.alias.lower(): Relation(view, start.outputs)}
    step = read_query(sail, union.expression, replace(scope, tables=tables))
    if len(step.outputs) != len(names):
        raise LogicError(f"The start and the step of `{table.alias}` need the same number of columns.")
    step_text = scope.standalone(_as_types(sail, step, [output.term.type for output in start.outputs]))
    first = sail.sql(scope.standalone(start.text)).toDF(*names)
    schema = first.schema.toNullable()

    def publish(*levels: pa.Table) -> None:
        rows = pa.concat_tables([level.rename_columns(names) for level in levels], promote_options="permissive")
        sail.session.createDataFrame(rows, schema).createOrReplaceTempView(view)

    levels = [first.limit(_MOST_ROWS + 1).toArrow()]
    while levels[-1].num_rows:
        if len(levels) > _MOST_LEVELS or sum(level.num_rows for level in levels) > _MOST_ROWS:
            raise LogicError(
                f"The recursive query `{table.alias}` passes {_MOST_LEVELS} levels or {_MOST_ROWS:,} rows."
            )
        publish(levels[-1])
        levels.append(sail.sql(step_text).limit(_MOST_ROWS + 1).toArrow())
    publish(*levels)
    sail.rewritten = True
    return Relation(f"SELECT * FROM {view}", start.outputs)
