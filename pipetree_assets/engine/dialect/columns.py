"""Reads a PySpark column, as its Spark Connect expression, into a rewritten term."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from google.protobuf.message import Message
from pyspark.sql.connect.proto import Expression
from sqlglot import exp

from pipetree_assets.engine.dialect import datatypes as types
from pipetree_assets.engine.dialect.calls import rewrite
from pipetree_assets.engine.dialect.protos import attribute, copied, detached, proto_of, sql_proto
from pipetree_assets.engine.dialect.proven import key_uses
from pipetree_assets.engine.dialect.queries import expression_reader
from pipetree_assets.engine.dialect.rules.aggregates import MOVING
from pipetree_assets.engine.dialect.rules.nested import lambda_term, lambda_types, member_type
from pipetree_assets.engine.dialect.scopes import Namespace, Output, VisibleColumn, verbatim
from pipetree_assets.engine.dialect.selects import column_name
from pipetree_assets.engine.dialect.statements import UNREADABLE, unchecked
from pipetree_assets.engine.dialect.syntax import has_doubled_quote, parse_projection
from pipetree_assets.engine.dialect.terms import Call, Kind, Sail, Term, canonical, compose, quoted, sql_text
from pipetree_assets.engine.pyspark_private.plans import data_type_of
from pipetree_assets.engine.sql_text import quote, type_name

_NAMES = {"==": "=", "!": "not"}
_LITERALS = {"string": types.STRING, "boolean": types.BOOLEAN, "integer": types.INT, "long": types.BIGINT}


def parts_of(message: Message, kind: type[Message]) -> Iterator[Any]:
    """The outermost messages of that kind within the message, not looking into other plans or expressions."""
    for field, value in message.ListFields():
        if field.message_type is None or field.message_type.GetOptions().map_entry:
            continue
        for part in value if field.is_repeated else [value]:
            if isinstance(part, kind):
                yield part
            elif field.message_type.name not in ("Relation", "Expression", "Literal", "DataType"):
                yield from parts_of(part, kind)


def _rebuilder(expression: Expression) -> Callable[[list[Expression]], Expression]:
    shell = copied(expression)
    for part in parts_of(shell, Expression):
        part.Clear()
        part.SetInParent()

    def rebuild(parts: list[Expression]) -> Expression:
        copy = copied(shell)
        for place, part in zip(list(parts_of(copy, Expression)), parts, strict=True):
            place.CopyFrom(part)
        return copy

    return rebuild


@dataclass(frozen=True)
class ColumnReader:
    sail: Sail
    outputs: Callable[[], Sequence[Output]]  # of the frame
    ask_type: Callable[[Expression], Kind]
    parameters: dict[str, Kind]

    def read(self, expression: Expression) -> Term:
        match expression.WhichOneof("expr_type"):
            case "literal":
                return self._literal(expression)
            case "unresolved_attribute":
                return self._attribute(expression)
            case "unresolved_named_lambda_variable":
                name = expression.unresolved_named_lambda_variable.name_parts[0]
                return replace(detached(expression), typed=self.parameters.get(name), label=name)
            case "expression_string":
                return self._sql(expression)
            case "unresolved_function" | "call_function" | "cast":
                return self._call(expression, None)
            case "window" if expression.window.window_function.HasField("unresolved_function"):
                return self._call(expression.window.window_function, expression)
        return self._other(expression)

    def _other(self, expression: Expression) -> Term:
        parts = [self.read(part) for part in parts_of(expression, Expression)]
        self.sail.use(f"the PySpark expression `{expression.WhichOneof('expr_type')}`")
        term = compose(_rebuilder(expression), parts, label=parts[0].label if parts else "1")
        if expression.HasField("alias"):
            kind, name = parts[0].type, quote(expression.alias.name[0])
            return replace(
                term, typed=kind, stand_in=None if kind is None else f"CAST(NULL AS {type_name(kind)}) AS {name}"
            )
        if expression.HasField("sort_order"):
            return replace(term, typed=lambda: parts[0].type)
        if expression.HasField("unresolved_extract_value"):
            whole, key = parts
            return replace(term, typed=lambda: member_type(whole.type, key.value), label=f"{whole.label}[{key.label}]")
        return replace(term, typed=lambda: self.ask_type(proto_of(term)))

    def _literal(self, expression: Expression) -> Term:
        term, field = detached(expression), str(expression.literal.WhichOneof("literal_type"))
        value = getattr(expression.literal, field)
        if field in _LITERALS:
            text = quoted(value) if field == "string" else str(value).lower()
            return replace(
                term, typed=_LITERALS[field], value=value, label=value if field == "string" else text, stand_in=text
            )
        if field == "double":
            return replace(term, typed=types.DOUBLE, value=value, label=str(value))
        if field == "decimal":
            # Spark takes the type from the digits, not from the default (10, 0) that PySpark sends.
            digits = f"{Decimal(value.value):f}"
            number = expression_reader(self.sail, Namespace()).read(parse_projection(f"{digits}BD"))
            return replace(number, form=lambda _: sql_proto(sql_text(number)), args=(), label=digits, rewritten=True)
        return replace(term, typed=lambda: self.ask_type(proto_of(term)), label="NULL")

    def _attribute(self, expression: Expression) -> Term:
        term = detached(expression)
        text = expression.unresolved_attribute.unparsed_identifier
        name = text[1:-1].replace("``", "`") if text[:1] == "`" == text[-1:] else text

        def own() -> list[Output]:
            return [output for output in self.outputs() if output.name.lower() == name.lower()]

        if not name.isascii() and len(found := own()) == 1 and found[0].name != name:
            expression = copied(expression)
            expression.unresolved_attribute.unparsed_identifier = quote(found[0].name)
            term = replace(detached(expression), rewritten=True)

        def typed() -> Kind:
            return found[0].term.type if len(found := own()) == 1 else self.ask_type(proto_of(term))

        return replace(term, typed=typed, label=name.rpartition(".")[2], traits=frozenset({"column"}))

    def scope(self) -> Namespace:
        columns = [VisibleColumn.of(None, output) for output in self.outputs()]
        parameters = {name.lower(): verbatim(name, kind) for name, kind in self.parameters.items()}
        return Namespace(columns, parameters=parameters, ask_type=lambda text: self.ask_type(attribute(text)))

    def _sql(self, expression: Expression) -> Term:
        text = expression.expression_string.expression
        try:
            node = parse_projection(text)
            name, is_named = column_name(node), isinstance(node, exp.Alias | exp.Aliases) or node.is_star
            sail = replace(self.sail, rewritten=has_doubled_quote(text))
            term = expression_reader(sail, self.scope()).read(node)
        except UNREADABLE:
            unchecked(self.sail, text)
            return detached(expression)
        rewritten = sail.text(term)
        proto = sql_proto(rewritten if sail.rewritten else text)
        label = "" if is_named else name or term.label
        return replace(
            term, form=lambda _: proto, args=(), typed=lambda: term.type, label=label, rewritten=sail.rewritten
        )

    def _call(self, core: Expression, window: Expression | None) -> Term:
        field = str(core.WhichOneof("expr_type"))
        to: Kind = None
        if field == "cast":
            name = "try_cast" if core.cast.eval_mode == Expression.Cast.EVAL_MODE_TRY else "cast"
            to = self._cast_type(core.cast)
        else:
            name = getattr(core, field).function_name.lower()
            name = _NAMES.get(name, name)
        args = self._arguments(name, list(parts_of(core, Expression)))
        rest = [canonical(self.read(part)) for part in list(parts_of(window, Expression))[1:]] if window else []
        rebuild, rewindow = _rebuilder(core), _rebuilder(window) if window else None

        def build(new_name: str, new_args: Sequence[Term]) -> Term:
            def write(parts: list[Expression]) -> Expression:
                call = rebuild(parts[: len(args)])
                if new_name != name:
                    getattr(call, field).function_name = new_name
                return rewindow([call, *parts[len(args) :]]) if rewindow else call

            term = compose(write, [*new_args, *rest], traits={"window"} if window else ())
            if window:
                self.sail.note_window(str(proto_of(term)))
            return term

        self.sail.uses.append(key_uses(rest))
        modifiers = ["OVER"] * bool(window) + ["DISTINCT"] * core.unresolved_function.is_distinct
        if window and window.window.HasField("frame_spec") and not window.window.frame_spec.lower.unbounded:
            modifiers.append(MOVING)
        term = rewrite(Call(self.sail, name, args, build, to, modifiers))
        if core.unresolved_function.is_distinct:
            return replace(term, label=term.label.replace("(", "(DISTINCT ", 1))
        return term

    def _cast_type(self, cast: Expression.Cast) -> Kind:
        if cast.HasField("type"):
            return data_type_of(cast.type)
        return types.BY_NAME.get(cast.type_str.lower()) or self.sail.type_of(f"CAST(NULL AS {cast.type_str})")

    def _arguments(self, name: str, operands: list[Expression]) -> list[Term]:
        terms: list[Term] = []
        values: list[Term] = []
        for n, operand in enumerate(operands):
            if operand.HasField("lambda_function"):
                names = [variable.name_parts[0] for variable in operand.lambda_function.arguments]
                kinds = dict(zip(names, lambda_types(name, values, is_last=n == 3), strict=False))
                body = replace(self, parameters=self.parameters | kinds).read(operand.lambda_function.function)
                terms.append(lambda_term(_rebuilder(operand), names, body))
            else:
                values.append(self.read(operand))
                terms.append(values[-1])
        return terms
