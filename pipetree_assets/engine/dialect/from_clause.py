"""Reads a FROM clause: its text for Sail, and the columns that it offers."""

from dataclasses import dataclass, replace

from sqlglot import exp

from pipetree_assets.engine.dialect.expressions import ExpressionReader
from pipetree_assets.engine.dialect.reshaping import RESHAPED, as_select
from pipetree_assets.engine.dialect.rules.branches import comparable
from pipetree_assets.engine.dialect.rules.casts import unified
from pipetree_assets.engine.dialect.scopes import Output, Relation, UnreadableError, VisibleColumn, outputs_of, verbatim
from pipetree_assets.engine.dialect.syntax import written
from pipetree_assets.engine.dialect.terms import Sail, Term, native
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import LogicError, did_you_mean


@dataclass(frozen=True)
class FromItem:
    text: str
    columns: list[VisibleColumn]


def read_from(reader: ExpressionReader, select: exp.Expr) -> FromItem:
    if not (clause := select.args.get("from_")):
        source = FromItem("", [])
    else:
        source = _joined(reader, _source(reader, clause.this, []), select.args.get("joins"))
    for view in select.args.get("laterals") or []:
        source = _lateral_view(reader, source, view)
    return source


def find_view(sail: Sail, name: str) -> Relation:
    """Sail's view names are case-sensitive."""
    sail.inherit_order(name)
    if (schema := sail.view_schema(name.lower())) is not None:
        return Relation(quote(name.lower()), outputs_of(schema))
    views = [table.name for table in sail.session.catalog.listTables()]
    for view in views:
        if view.lower() == name.lower():
            return Relation(quote(view), outputs_of(sail.sql(f"SELECT * FROM {quote(view)}").schema))
    raise LogicError(f"There is no table or view `{name}`.{did_you_mean(name, views)}")


def _source(reader: ExpressionReader, node: exp.Expr, left: list[VisibleColumn]) -> FromItem:
    sail, joins, alias = reader.sail, node.args.get("joins"), node.args.get("alias")
    node.set("joins", None)
    name = alias.name if alias else ""
    pivots, sample = node.args.get("pivots") or [], node.args.get("sample")
    match node:
        case exp.Subquery(this=exp.Table()) if not alias and not pivots:
            inner = _source(reader, node.this, left)
            return _joined(reader, FromItem(f"({inner.text})", inner.columns), joins)
        case exp.Table(this=exp.Identifier()) if not node.db and not node.args.get("version"):
            relation = reader.scope.tables.get(node.name.lower()) or find_view(sail, node.name)
            sail.rewritten |= relation.text != quote(node.name)
            name = name or node.name
        case exp.Table():
            for part in ("alias", "pivots", "sample"):
                node.set(part, None)
            sail.use(
                f"the table function `{node.this.name.lower()}`"
                if isinstance(node.this, exp.Func)
                else "a path as a table"
            )
            relation, name = _opaque(reader, written(node)), name or node.name
        case exp.Subquery() | exp.Values() | exp.Lateral(this=exp.Subquery()):
            is_lateral = isinstance(node, exp.Lateral)
            scope = replace(reader.scope, columns=left if is_lateral else [])
            sail.use(*["a LATERAL subquery"] * is_lateral)
            query = reader.subquery(node if isinstance(node, exp.Values) else node.this, scope)
            relation = Relation(f"{'LATERAL ' * is_lateral}({query.text})", query.outputs)
        case _:
            raise UnreadableError(written(node))
    if sample:
        sail.doubt("`TABLESAMPLE` picks other rows")
    name = name or f"_source{len(left)}"
    names = [column.name for column in alias.columns] if alias else []
    text = f"{relation.text} {written(sample) if sample else ''} AS {_alias(name, names)}"
    relation = relation.renamed(names)
    for pivot in pivots:
        sail.use("UNPIVOT" if pivot.args.get("unpivot") else "PIVOT")
        tables = reader.scope.tables | {RESHAPED: Relation(f"(SELECT * FROM {text})", relation.outputs)}
        select = as_select(pivot, [output.name for output in relation.outputs])
        relation, name = reader.subquery(select, replace(reader.scope, tables=tables)), pivot.alias or name
        text = f"({relation.text}) AS {quote(name)}"
    return _joined(reader, FromItem(text, [VisibleColumn.of(name, output) for output in relation.outputs]), joins)


def _alias(name: str, columns: list[str]) -> str:
    return quote(name) + (f"({', '.join(map(quote, columns))})" if columns else "")


def _opaque(reader: ExpressionReader, text: str) -> Relation:
    """A table function or a path."""
    return Relation(text, outputs_of(reader.sail.sql(reader.scope.standalone(f"SELECT * FROM {text}")).schema))


def _joined(reader: ExpressionReader, left: FromItem, joins: list[exp.Join] | None) -> FromItem:
    for join in joins or []:
        if isinstance(join.this, exp.Lateral) and isinstance(join.this.this, exp.Anonymous):
            if join.args.get("on") or join.side:
                raise UnreadableError(written(join))
            # Sail would keep the rows whose array is empty.
            left, reader.sail.rewritten = (
                _lateral_view(reader, FromItem(f"({left.text})", left.columns), join.this),
                True,
            )
        elif join.args.get("pivots"):
            raise UnreadableError(written(join))
        else:
            left = _join(reader, left, _source(reader, join.this, left.columns), join)
    return left


def _join(reader: ExpressionReader, left: FromItem, right: FromItem, join: exp.Join) -> FromItem:
    words = " ".join(filter(None, (join.side, join.kind)))
    reader.sail.use(f"{words.removesuffix(' OUTER').removesuffix('INNER')} JOIN".strip())
    keeps_right = join.kind not in ("SEMI", "ANTI")
    columns = left.columns + right.columns
    keys = [key.name for key in join.args.get("using") or []]
    if join.method == "NATURAL":
        offered = {column.name.lower() for column in right.columns if not column.needs_table}
        keys = [column.name for column in left.columns if not column.needs_table and column.name.lower() in offered]
    if keys:
        pairs = [(_key(reader, left, key), _key(reader, right, key)) for key in keys]
        tests = (native("({0} = {1})", *comparable([a.term, b.term])) for a, b in pairs)
        condition = " AND ".join(map(reader.sail.text, tests))
        merged = [VisibleColumn(None, a.name, _merged(join.side, a.term, b.term)) for a, b in pairs]
        used = {id(column) for pair in pairs for column in pair}
        rest = columns if keeps_right else left.columns
        rest = [column for column in rest if id(column) not in used or column.table is not None]
        columns = merged + [replace(column, needs_table=True) if id(column) in used else column for column in rest]
    else:
        condition = reader.within(columns=columns).text(join.args["on"]) if join.args.get("on") else ""
        columns = columns if keeps_right else left.columns
    if not keeps_right and not join.side:
        words = f"LEFT {words}"
    if not condition and words in ("", "CROSS", "INNER"):
        return FromItem(f"{left.text} CROSS JOIN {right.text}", columns)
    return FromItem(f"{left.text} {words.replace('CROSS', '')} JOIN {right.text} ON {condition or 'true'}", columns)


def _key(reader: ExpressionReader, side: FromItem, name: str) -> VisibleColumn:
    found = replace(reader.scope, columns=side.columns).matches(None, name)
    if not found:
        known = [column.name for column in side.columns]
        raise LogicError(f"`USING` names `{name}`, which one side of the join lacks.{did_you_mean(name, known)}")
    return found[0]


def _merged(side: str, left: Term, right: Term) -> Term:
    if side != "FULL":
        return replace(right if side == "RIGHT" else left, rewritten=True)
    both, kind = unified([left, right])
    return native("coalesce({0}, {1})", *both, type=kind)


def _lateral_view(reader: ExpressionReader, left: FromItem, view: exp.Expr) -> FromItem:
    generator = reader.within(columns=left.columns).read(view.this)
    alias = view.args.get("alias")
    name, names = (
        view.alias or f"_source{len(left.columns)}",
        [column.name for column in alias.columns] if alias else [],
    )
    outputs = Relation("", generated(reader.sail, generator)).renamed(names).outputs
    outputs = outputs or [Output(column, verbatim("")) for column in names]
    columns = f" AS {', '.join(map(quote, names))}" if names else ""
    outer = "OUTER " if view.args.get("outer") else ""
    text = f"{left.text} LATERAL VIEW {outer}{reader.sail.text(generator)} {quote(name)}{columns}"
    return FromItem(text, left.columns + [VisibleColumn.of(name, output) for output in outputs])


def generated(sail: Sail, generator: Term) -> list[Output]:
    """The columns that `explode` and its kin make."""
    schema = sail.schema(f"SELECT {generator.stand_in}") if generator.stand_in else None
    return outputs_of(schema) if schema else []
