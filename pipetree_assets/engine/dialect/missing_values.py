"""`fillna` and `replace` as the columns that they compute. Sail's own skip some types and lose the names' case."""

from collections.abc import Iterator, Sequence

from pyspark.sql.connect import proto
from pyspark.sql.connect.proto import Expression
from pyspark.sql.types import NumericType

from pipetree_assets.engine.dialect.datatypes import BOOLEAN, FLOATING, STRING
from pipetree_assets.engine.dialect.protos import attribute, built, sql_proto
from pipetree_assets.engine.dialect.scopes import Output
from pipetree_assets.engine.dialect.terms import Kind
from pipetree_assets.engine.sql_text import quote, type_name


def filled(step: proto.NAFill, outputs: Sequence[Output]) -> Iterator[tuple[str, Expression]]:
    """One value fills only the columns of its own kind. The values of a dict are cast to their columns' types."""
    is_dict = len(step.values) > 1
    values = {name.strip("`").lower(): step.values[n * is_dict] for n, name in enumerate(step.cols)}
    for output in outputs:
        kind, value = output.term.type, values.get(output.name.lower()) if values else step.values[0]
        if value is not None and (is_dict or _is_for(value, kind)):
            column = attribute(quote(output.name))
            if kind in FLOATING:
                column = _call("when", _call("not", _call("isnan", column)), column)
            yield output.name, _call("coalesce", column, _as(value, kind))


def replaced(step: proto.NAReplace, outputs: Sequence[Output]) -> Iterator[tuple[str, Expression]]:
    for output in outputs if step.replacements else ():
        kind, column = output.term.type, attribute(quote(output.name))
        # Here alone, Spark minds the letter case of a column's name.
        if (not step.cols or output.name in step.cols) and _is_for(step.replacements[0].old_value, kind):
            tests = [_call("=", column, Expression(literal=pair.old_value)) for pair in step.replacements]
            results = [_as(pair.new_value, kind) for pair in step.replacements]
            yield (
                output.name,
                _call("when", *(part for arm in zip(tests, results, strict=True) for part in arm), column),
            )


def _is_for(value: Expression.Literal, kind: Kind) -> bool:
    wanted = {"string": STRING, "boolean": BOOLEAN}.get(str(value.WhichOneof("literal_type")))
    return kind == wanted if wanted else isinstance(kind, NumericType)


def _as(value: Expression.Literal, kind: Kind) -> Expression:
    if value.HasField("null") or kind is None:
        return sql_proto("NULL")
    return built(Expression, "cast", expr=Expression(literal=value), type_str=type_name(kind))


def _call(name: str, *arguments: Expression) -> Expression:
    return built(Expression, "unresolved_function", function_name=name, arguments=list(arguments))
