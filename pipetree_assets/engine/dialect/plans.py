"""Rewrites the Spark Connect plans that PySpark logic builds."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from operator import is_not
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.connect import proto
from pyspark.sql.connect.proto import Expression, Relation
from pyspark.sql.types import StructType
from sqlglot import exp

from pipetree_assets.engine.dialect import datatypes as types
from pipetree_assets.engine.dialect.columns import ColumnReader, parts_of
from pipetree_assets.engine.dialect.failures import refusal, unknown_column
from pipetree_assets.engine.dialect.from_clause import find_view
from pipetree_assets.engine.dialect.missing_values import filled, replaced
from pipetree_assets.engine.dialect.protos import attribute, built, copied, detached, named, proto_of, sql_proto
from pipetree_assets.engine.dialect.proven import report, unproven_uses
from pipetree_assets.engine.dialect.queries import expression_reader
from pipetree_assets.engine.dialect.rules.aggregates import ALL_ROWS
from pipetree_assets.engine.dialect.rules.casts import cast
from pipetree_assets.engine.dialect.scopes import Output, outputs_of
from pipetree_assets.engine.dialect.selects import star
from pipetree_assets.engine.dialect.statements import UNREADABLE
from pipetree_assets.engine.dialect.syntax import parse_projection
from pipetree_assets.engine.dialect.terms import REFUSALS, Kind, Sail, Term, canonical, checked_key, native, sql_text
from pipetree_assets.engine.pyspark_private.plans import (
    editing_plans,
    noting_failures,
    registered_functions,
    relation_of,
    watching_settings,
    with_relation,
)
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import LogicError

Outputs = Callable[[], Sequence[Output]]
_KEEPS_COLUMNS = {
    "filter",
    "sort",
    "limit",
    "offset",
    "deduplicate",
    "subquery_alias",
    "repartition",
    "hint",
    "drop_na",
}
# These say how fast a result comes, or concern only the writing of Delta tables.
_HARMLESS_SETTINGS = re.compile(
    r"spark\.(app\.|ui\.|driver\.|executor\.|databricks\.(delta|io)\.|sql\.(shuffle\.|adaptive\.|autoBroadcastJoin))"
    r"|(?!spark\.|datafusion\.|sail\.)"
)
_DIFFERENT_STEPS = {
    "crosstab": "`crosstab` gives its columns in another order",
    "summary": "`summary` gives other percentiles",
}


def rewritten_frame(sail: Sail, frame: DataFrame) -> DataFrame:
    relation = copied(relation_of(frame))
    _PlanRewriter(sail).rewrite(relation)
    rewritten = with_relation(frame, relation)
    try:
        rewritten.schema  # noqa: B018 - Sail resolves a plan only when asked about it
    except REFUSALS as error:
        raise refusal(error, sail.mistakes) from error
    report(sail, unproven_uses(sail))
    return rewritten


@contextmanager
def rewriting(sail: Sail) -> Iterator[None]:
    """Rewrites every plan that the session sends meanwhile."""

    def changed(name: str) -> None:
        if not _HARMLESS_SETTINGS.match(name):
            sail.doubt(f"changing the setting `{name}` is not shown to agree with Spark")

    def query(relation: Relation, view: str = "") -> None:
        # A new `Sail` has no schemas cached, and a view may have changed since.
        own = replace(sail, uses=[], has_sorted=False)
        _PlanRewriter(own).rewrite(relation)
        if view:
            own.note_order(view)
        # A plan that Sail refuses may hold the user's own mistake, which a doubt would hide.
        if (unproven := unproven_uses(own)) and own.schema_of(relation) is not None:
            report(own, unproven)

    def command(command: proto.Command) -> None:
        for relation in parts_of(command, Relation):
            query(relation, command.create_dataframe_view.name)
        if command.HasField("create_dataframe_view"):
            command.create_dataframe_view.name = command.create_dataframe_view.name.lower()

    session = sail.session
    registered_functions(session)
    with (
        editing_plans(session, query, command),
        watching_settings(session, changed),
        noting_failures(session) as caught,
    ):
        yield
    if not all(map(unknown_column, caught)):
        sail.doubt("a query failed that may not fail on Spark, and the logic caught the error")


class _PlanRewriter:
    def __init__(self, sail: Sail) -> None:
        self._sail = sail

    def rewrite(self, relation: Relation) -> Outputs:
        """Rewrites the plan in place, and gives what finds its columns."""
        kind = str(relation.WhichOneof("rel_type"))
        step = getattr(relation, kind)
        children = list(parts_of(step, Relation))
        inputs = [self.rewrite(child) for child in children]
        reader = ColumnReader(
            self._sail, lambda: [output for side in inputs for output in side()], partial(self._type, children), {}
        )
        self._sail.use(f"the DataFrame step `{_step_name(kind, step)}`")
        if kind in _DIFFERENT_STEPS:
            self._sail.doubt(_DIFFERENT_STEPS[kind])
        self._sail.windows.clear()
        self._sail.has_sorted |= kind == "sort"
        if kind == "sql":
            self._sail.inherit_order(step.query)
        if kind == "deduplicate" and step.column_names and self._sail.has_sorted:
            self._sail.doubt("`dropDuplicates` does not keep the first row of an earlier sort")
        if kind in ("fill_na", "replace") and (columns := self._missing_values(kind, step, inputs[0]())):
            kind, step = "with_columns", _become(relation, columns).with_columns
            children[0] = step.input
        if kind == "with_columns":
            return self._with_columns(step, reader)
        if kind == "project":
            self._expand_stars(step, reader)
        self._sail.has_distinct_aggregate = kind == "aggregate" and any(map(_has_distinct, step.aggregate_expressions))
        shown = {"project": ["expressions"], "aggregate": ["grouping_expressions", "aggregate_expressions"]}
        needs_name = [expression for field in shown.get(kind, []) for expression in getattr(step, field)]
        grouping = step.grouping_expressions if kind == "aggregate" else []
        keys = [reader.read(key.alias.expr if key.HasField("alias") else key) for key in grouping]
        for expression in list(parts_of(step, Expression)) if inputs and kind != "drop" else []:
            if kind == "sort":
                expression.CopyFrom(proto_of(canonical(reader.read(expression))))
            else:
                _rewrite_expression(reader, expression, keeps_name=any(expression is other for other in needs_name))
        if kind == "deduplicate" or (kind == "set_op" and step.set_op_type != step.SET_OP_TYPE_UNION):
            for child, outputs in zip(children, inputs, strict=True):
                _check_keys(child, list(map(_term_of, outputs())))
        if kind == "read" and step.HasField("named_table") and "." not in step.named_table.unparsed_identifier:
            with suppress(LogicError):
                view = find_view(self._sail, step.named_table.unparsed_identifier.strip("`"))
                step.named_table.unparsed_identifier = view.text
                return lambda: view.outputs
        elif kind == "with_columns_renamed":
            self._respell(step, inputs[0])
        elif kind == "set_op":
            self._align(step, inputs[0](), inputs[1]())
        elif kind == "aggregate":
            _check_keys(step.input, keys)
            _guard_totals(relation)
        return (
            inputs[0]
            if kind in _KEEPS_COLUMNS
            else cache(lambda: outputs_of(self._sail.schema_of(relation) or StructType()))
        )

    def _type(self, children: list[Relation], expression: Expression) -> Kind:
        source = children[0]
        if len(children) == 2:
            source = built(Relation, "join", left=source, right=children[1], join_type=proto.Join.JOIN_TYPE_CROSS)
        schema = self._sail.schema_of(_project(source, [expression]))
        return schema[0].dataType if schema else None

    def _with_columns(self, step: proto.WithColumns, reader: ColumnReader) -> Outputs:
        added = {}
        for alias in step.aliases:
            added[alias.name[0].lower()] = Output(alias.name[0], term := reader.read(alias.expr))
            if term.rewritten:
                alias.expr.CopyFrom(proto_of(term))

        @cache
        def outputs() -> list[Output]:
            new = dict(added)
            return [new.pop(output.name.lower(), output) for output in reader.outputs()] + list(new.values())

        return outputs

    def _missing_values(self, kind: str, step: Any, outputs: Sequence[Output]) -> Relation | None:
        """The step as `withColumns`, unless it names a column that is nested, unknown or not the only one so named."""
        names = [output.name.lower() for output in outputs]
        if len(set(names)) < len(names) or not {name.strip("`").lower() for name in step.cols} <= set(names):
            self._sail.use(f"`{kind}` on nested or ambiguous columns")
            return None
        columns = list((filled if kind == "fill_na" else replaced)(step, outputs))
        columns = columns or [(output.name, attribute(quote(output.name))) for output in outputs[:1]]
        aliases = [named(column, name).alias for name, column in columns]
        return built(Relation, "with_columns", input=step.input, aliases=aliases)

    def _expand_stars(self, step: proto.Project, reader: ColumnReader) -> None:
        expressions = []
        for expression in step.expressions:
            text = expression.expression_string.expression
            with suppress(*UNREADABLE):
                if "except" in text.lower() and isinstance(node := parse_projection(text), exp.Star):
                    outputs = star(expression_reader(self._sail, reader.scope()), node)
                    expressions += [named(sql_proto(sql_text(output.term)), output.name) for output in outputs]
                    continue
            expressions.append(expression)
        if len(expressions) != len(step.expressions) or any(map(is_not, expressions, step.expressions)):
            step.CopyFrom(_project(step.input, expressions).project)

    def _respell(self, step: proto.WithColumnsRenamed, outputs: Outputs) -> None:
        """Sail skips a name in another letter case."""
        spellings = {output.name.lower(): output.name for output in outputs()}
        for rename in step.renames:
            rename.col_name = spellings.get(rename.col_name.lower(), rename.col_name)
            spellings[rename.new_col_name.lower()] = rename.new_col_name

    def _align(self, step: proto.SetOperation, left: Sequence[Output], right: Sequence[Output]) -> None:
        """Gives both sides the same columns of the same types."""
        pairs: list[Sequence[Output | None]] = list(zip(left, right, strict=False))
        if step.by_name:
            ours, theirs = ({output.name.lower(): output for output in side} for side in (left, right))
            pairs = [(ours.get(name), theirs.get(name)) for name in ours | theirs]
        if not left or not right or (not step.allow_missing_columns and not len(pairs) == len(left) == len(right)):
            return
        if step.set_op_type == step.SET_OP_TYPE_INTERSECT and step.is_all:
            self._sail.doubt("`intersectAll` keeps every copy of a row on its left")
        kinds = [types.common(output.term.type for output in pair if output) for pair in pairs]
        names = [next(filter(None, pair)).name for pair in pairs]
        for n, side in enumerate((step.left_input, step.right_input)):
            outputs = [pair[n] for pair in pairs]
            if all(output and types.same(output.term.type, kind) for output, kind in zip(outputs, kinds, strict=True)):
                continue
            columns = map(_column_as, outputs, kinds)
            side.CopyFrom(_project(side, [named(column, name) for column, name in zip(columns, names, strict=True)]))


def _step_name(kind: str, step: Any) -> str:
    """The step with its variety, such as `join left_anti` or `read csv`."""
    for field, prefix in (("join_type", "JOIN_TYPE_"), ("group_type", "GROUP_TYPE_"), ("set_op_type", "SET_OP_TYPE_")):
        if described := step.DESCRIPTOR.fields_by_name.get(field):
            variety = described.enum_type and described.enum_type.values_by_number[getattr(step, field)].name
            return f"{kind} {str(variety or getattr(step, field)).removeprefix(prefix).lower()}"
    # The pipeline's own tables are read as Parquet or Delta.
    is_other_format = kind == "read" and step.data_source.format.lower() not in ("", "parquet", "delta")
    return f"read {step.data_source.format.lower()}" if is_other_format else kind


def _become(relation: Relation, other: Relation) -> Relation:
    """Replaces the step in place. It keeps its id, by which columns refer to it."""
    other.common.CopyFrom(relation.common)
    relation.CopyFrom(other)
    return relation


def _guard_totals(relation: Relation) -> None:
    """Spark has no grand total of no rows. And without the limit, Sail moves later filters to below a total."""
    step = relation.aggregate
    has_subtotals = step.group_type not in (step.GROUP_TYPE_GROUPBY, step.GROUP_TYPE_PIVOT)
    if step.grouping_expressions and not has_subtotals:
        return
    guarded = copied(relation)
    guarded.ClearField("common")
    if step.grouping_expressions:
        guarded.aggregate.aggregate_expressions.add().CopyFrom(named(sql_proto("count(*)"), "_rows_in_group"))
        guarded = built(Relation, "filter", input=guarded, condition=sql_proto("_rows_in_group > 0"))
        guarded = built(Relation, "drop", input=guarded, column_names=["_rows_in_group"])
    _become(relation, built(Relation, "limit", input=guarded, limit=ALL_ROWS))


def _check_keys(source: Relation, keys: list[Term]) -> None:
    """Puts the guards of the keys into a filter that keeps every row."""
    for key in keys:
        if (checked := checked_key(key)) is not key:
            condition = proto_of(native("({0} <=> {1})", checked, key))
            source.CopyFrom(built(Relation, "filter", input=source, condition=condition))


def _has_distinct(expression: Expression) -> bool:
    is_own = expression.unresolved_function.is_distinct or "distinct" in expression.expression_string.expression.lower()
    return is_own or any(map(_has_distinct, parts_of(expression, Expression)))


def _column_as(output: Output | None, kind: Kind) -> Expression:
    if output is None:
        return proto_of(cast(native("NULL", type=types.NULL), kind))
    return proto_of(cast(_term_of(output), kind))


def _term_of(output: Output) -> Term:
    return replace(detached(attribute(quote(output.name))), typed=output.term.type)


def _project(source: Relation, expressions: list[Expression]) -> Relation:
    return built(Relation, "project", input=source, expressions=expressions)


def _rewrite_expression(reader: ColumnReader, expression: Expression, *, keeps_name: bool) -> None:
    term = reader.read(expression)
    if not term.rewritten:
        return
    inner = expression
    while inner.HasField("cast"):
        inner = inner.cast.expr
    name = reader.read(inner).label if inner.HasField("unresolved_attribute") else term.label
    is_unnamed = keeps_name and name and not expression.HasField("alias") and not term.stand_in
    expression.CopyFrom(named(proto_of(term), name) if is_unnamed else proto_of(term))
