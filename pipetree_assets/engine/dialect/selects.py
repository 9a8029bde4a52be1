"""Reads one SELECT: stars, aliases, grouping, QUALIFY and order."""

from dataclasses import dataclass, replace

from pyspark.sql.types import StructField, StructType
from sqlglot import exp

from pipetree_assets.engine.dialect.datatypes import FLOATING, NULL
from pipetree_assets.engine.dialect.expressions import ExpressionReader
from pipetree_assets.engine.dialect.from_clause import generated, read_from
from pipetree_assets.engine.dialect.grouping import read_grouping
from pipetree_assets.engine.dialect.proven import key_uses
from pipetree_assets.engine.dialect.rules.aggregates import ALL_ROWS
from pipetree_assets.engine.dialect.rules.casts import field_of
from pipetree_assets.engine.dialect.rules.nested import GENERATORS
from pipetree_assets.engine.dialect.scopes import Output, Relation, UnreadableError
from pipetree_assets.engine.dialect.syntax import written
from pipetree_assets.engine.dialect.terms import Term, canonical, checked_key, native, slots, sql_text, string
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import LogicError, did_you_mean

# Hints, DISTRIBUTE BY, SORT BY and CLUSTER BY only arrange rows, and are left out.
_ARRANGING = {"hint", "distribute", "sort", "cluster"}
_PLAIN = {"expressions", "from_", "joins", "where"}
_CLAUSES = _PLAIN | {"laterals", "group", "having", "qualify", "windows", "distinct"}
_KNOWN = _ARRANGING | _CLAUSES | {"order", "limit", "offset"}
_PROVEN_APART = {"laterals": "LATERAL VIEW", "qualify": "QUALIFY", "windows": "WINDOW", "offset": "OFFSET"}
# Sail moves a filter that names no aggregate to below the aggregation, where a total still gives its row. No filter
# moves past a LIMIT.
_BARRIER = f" LIMIT {ALL_ROWS}"


@dataclass(frozen=True)
class _Item:
    """An entry of the select list. Only a generator has more outputs than one."""

    term: Term
    outputs: list[Output]

    def text(self, names: list[str]) -> str:
        quoted = ", ".join(map(quote, names))
        return sql_text(self.term) + (f" AS {quoted if len(names) == 1 else f'({quoted})'}" if names else "")


def read_select(reader: ExpressionReader, select: exp.Select, *, as_scalar: bool = False) -> Relation:
    sail, clauses = reader.sail, {name: part for name, part in select.args.items() if part}
    if clauses.keys() - _KNOWN:
        raise UnreadableError(", ".join(clauses.keys() - _KNOWN))
    sail.rewritten |= bool(clauses.keys() & _ARRANGING - {"hint"})
    sail.use(*(words for name, words in _PROVEN_APART.items() if name in clauses))
    if "offset" in clauses and "limit" not in clauses:
        sail.doubt("`OFFSET` without `LIMIT` can skip other rows than the first in order")
    _inline_windows(select)
    source = read_from(reader, select)
    is_grouped = clauses.keys() & {"group", "having"}
    shadowed = {node.alias.lower() for node in select.expressions if is_grouped and isinstance(node, exp.Alias)}
    reader = reader.within(columns=source.columns, shadowed=frozenset(shadowed))
    items, aliases = _select_list(reader, select.expressions)
    outputs = [output for item in items for output in item.outputs]
    body = f" FROM {source.text}" if source.text else ""
    traits = frozenset().union(*(item.term.traits for item in items))
    if where := clauses.get("where"):
        condition = reader.read(where.this)
        body += f" WHERE {sail.text(condition)}"
        if (
            as_scalar
            and "outer" in condition.traits
            and clauses.keys() <= _PLAIN
            and not traits & {"aggregate", "window"}
        ):
            # Sail runs a correlated subquery only if it is an aggregate.
            complaint = string("A subquery used as a value gave more than one row")
            value = native("if(count(*) > 1, raise_error({1}), first({0}))", outputs[0].term, complaint)
            return Relation(f"SELECT {sail.text(value)}{body}", outputs)
    reader = reader.within(aliases=aliases)
    grouping = read_grouping(reader, clauses, [item.term for item in items])
    body += grouping.text
    ending = limits(select)
    if grouping.has_total and not ending and not as_scalar:
        ending, sail.rewritten = _BARRIER, True
    sail.uses.append(key_uses([output.term for output in outputs if "distinct" in clauses]))

    # What the select list lacks is computed beside it, and dropped by an outer query.
    hidden = [reader.read(clauses["qualify"].this)] if "qualify" in clauses else []
    keys = _order_keys(reader.within(preferred=frozenset(aliases)), clauses.get("order"), outputs, hidden)
    sail.has_sorted |= bool(keys or clauses.keys() & {"sort", "cluster"}) and not as_scalar
    distinct = "DISTINCT " if "distinct" in clauses else ""
    if distinct and len(hidden) > ("qualify" in clauses):
        raise UnreadableError("an order by what DISTINCT leaves out")
    if distinct:
        items = [replace(item, term=checked_key(item.term)) if len(item.outputs) == 1 else item for item in items]
        sail.rewritten |= any(item.term.rewritten for item in items)
    for n, (position, direction) in enumerate(keys if "limit" in clauses and not distinct else []):
        for key in [*(output.term for output in outputs), *hidden][position - 1 : position]:
            if key.type in FLOATING:
                hidden.append(canonical(key))
                keys[n] = len(outputs) + len(hidden), direction
    if not hidden:
        entries = ", ".join(item.text([output.name for output in item.outputs]) for item in items)
        return Relation(f"SELECT {distinct}{entries}{body}{_order_by(keys, '{}')}{ending}", outputs)
    sail.rewritten = True
    numbers = iter(range(1, len(outputs) + len(hidden) + 1))
    items += [_Item(term, [Output("", term)]) for term in hidden]
    inner = ", ".join(item.text([f"_c{next(numbers)}" for _ in item.outputs]) for item in items)
    shown = ", ".join(f"_c{n} AS {quote(output.name)}" for n, output in enumerate(outputs, 1))
    qualified = f" WHERE _c{len(outputs) + 1}" if "qualify" in clauses else ""
    order = _order_by(keys, "{}" if distinct else "_c{}")
    return Relation(f"SELECT {distinct}{shown} FROM (SELECT {inner}{body}){qualified}{order}{ending}", outputs)


def limits(query: exp.Expr) -> str:
    return "".join(f" {written(query.args[name])}" for name in ("limit", "offset") if query.args.get(name))


def _inline_windows(select: exp.Select) -> None:
    named = {window.name.lower(): window for window in select.args.get("windows") or []}
    for window in list(select.find_all(exp.Window)) if named else []:
        while window.parent_select is select and (definition := named.get(window.alias.lower())) not in (None, window):
            for part in ("partition_by", "order", "spec", "alias"):
                if part == "alias" or not window.args.get(part):
                    window.set(part, definition.copy().args.get(part))


def _select_list(reader: ExpressionReader, nodes: list[exp.Expr]) -> tuple[list[_Item], dict[str, Term]]:
    items: list[_Item] = []
    aliases: dict[str, Term] = {}
    for node in list(nodes):
        if node.is_star and isinstance(node, exp.Star | exp.Column):
            items += [_Item(output.term, [output]) for output in star(reader, node)]
            continue
        names = [name.name for name in node.aliases] if isinstance(node, exp.Aliases) else [node.alias]
        is_named = isinstance(node, exp.Alias | exp.Aliases)
        value = node.this if is_named else node
        is_generator = isinstance(value, exp.Anonymous) and value.name.lower() in GENERATORS
        own_name = column_name(value)
        # An earlier alias never hides a column here, so only the others need to be known.
        term = reader.within(aliases={k: v for k, v in aliases.items() if not reader.scope.matches(None, k)}).read(
            value
        )
        if is_generator:
            made = Relation("", generated(reader.sail, term))
            items.append(_Item(term, list(made.renamed(names).outputs if is_named else made.outputs)))
        else:
            items.append(_Item(term, [Output(names[0] if is_named else own_name or term.label, term)]))
            if is_named:
                aliases[names[0].lower()] = term
    reader.sail.rewritten |= any(item.term.rewritten for item in items)
    return items, aliases


def column_name(node: exp.Expr) -> str | None:
    """A cast of a column keeps the column's name."""
    while isinstance(node, exp.Cast | exp.Paren):
        node = node.this
    return node.name if isinstance(node, exp.Column) else None


def star(reader: ExpressionReader, node: exp.Expr) -> list[Output]:
    path = node.parts[:-1] if isinstance(node, exp.Column) else []
    columns = reader.scope.visible(path[0].name if path else None) if len(path) < 2 else []
    outputs = [Output(column.name, column.term) for column in columns]
    if path and not outputs:
        outputs = _fields(reader.read(exp.Dot.build(path) if path[1:] else path[0]))
    if not outputs:
        raise LogicError(f"`{written(node)}` names no table or struct.")
    for column in (node.this if path else node).args.get("except_") or []:
        names = [part.name for part in column.parts]
        if len(names) > 1 and (owned := reader.scope.matches(names[0], names[1])) and len(names) == 2:
            outputs = [output for output in outputs if output.term is not owned[0].term]
        else:
            outputs = _without(outputs, names)
        reader.sail.rewritten = True
    return outputs


def _fields(term: Term) -> list[Output]:
    fields = term.type.fields if isinstance(term.type, StructType) else []
    return [Output(field.name, field_of(term, field)) for field in fields]


def _without(outputs: list[Output], path: list[str]) -> list[Output]:
    names = [output.name for output in outputs]
    if path[0].lower() not in map(str.lower, names):
        raise LogicError(f"`EXCEPT` names `{path[0]}`, which is no column.{did_you_mean(path[0], names)}")
    kept = []
    for output in outputs:
        if output.name.lower() != path[0].lower():
            kept.append(output)
        elif path[1:]:
            fields = _without(_fields(output.term), path[1:])
            parts = (part for field in fields for part in (string(field.name), field.term))
            rebuilt = native(f"named_struct({slots(2 * len(fields))})", *parts)
            kind = StructType([StructField(field.name, field.term.type or NULL) for field in fields])
            kept.append(
                Output(output.name, native("CASE WHEN isnotnull({0}) THEN {1} END", output.term, rebuilt, type=kind))
            )
    return kept


def _order_keys(
    reader: ExpressionReader, order: exp.Expr | None, outputs: list[Output], hidden: list[Term]
) -> list[tuple[int, str]]:
    """Each key as a position among the outputs and the hidden columns, to which it may add, and its direction."""
    keys = []
    names = [output.name.lower() for output in outputs]
    for ordered in order.expressions if order else []:
        key = ordered.this
        direction = "DESC" if ordered.args.get("desc") else "ASC"
        direction += " NULLS FIRST" if ordered.args.get("nulls_first") else " NULLS LAST"
        if isinstance(key, exp.Var):
            reader.sail.rewritten = True
            return [(n, direction) for n in range(1, len(outputs) + 1)]
        if key.is_int:
            position = int(key.to_py())
        elif isinstance(key, exp.Column) and not key.table and key.name.lower() in names:
            position = names.index(key.name.lower()) + 1
        else:
            term = reader.read(key)
            texts = [_folded(output.term) for output in outputs]
            if _folded(term) in texts:
                position = texts.index(_folded(term)) + 1
            else:
                hidden.append(term)
                position = len(outputs) + len(hidden)
        keys.append((position, direction))
        reader.sail.uses.append(key_uses([*(output.term for output in outputs), *hidden][position - 1 : position]))
    return keys


def _folded(term: Term) -> object:
    """Equal for two spellings of one column."""
    return term.identity or sql_text(term)


def _order_by(keys: list[tuple[int, str]], reference: str) -> str:
    return f" ORDER BY {', '.join(f'{reference.format(n)} {direction}' for n, direction in keys)}" if keys else ""
