"""What a Python expression may be made of, found without running the code.

A name stands for all that is ever bound to it, in any scope: what is assigned, what a call passes for a parameter, and
what a function returns. So in

    def paid(rows): return rows.where("paid")
    result = paid(spark.table("orders"))

`rows`, `paid` and `result` may each be made of the text "orders".
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pipetree_assets.graph.python_code.scan import texts_of
from pipetree_assets.graph.walking import reachable


class Flow:
    def __init__(self, trees: Iterable[ast.Module]) -> None:
        self.nodes: list[ast.AST] = []
        # The text of each call's first argument; None where only a run can tell it.
        self.texts: dict[ast.Call, str | None] = {}
        for tree in trees:
            self.nodes += ast.walk(tree)
            self.texts |= texts_of(tree)
        self._functions = defaultdict[str, list[ast.FunctionDef]](list)
        for node in self.nodes:
            if isinstance(node, ast.FunctionDef):
                self._functions[node.name].append(node)
        self._values = defaultdict[str, list[ast.expr]](list)
        for name, value in (pair for node in self.nodes for pair in self._bindings(node)):
            self._values[name].append(value)
        self._made_of = defaultdict[str, list[str]](list)
        for name, values in self._values.items():
            self._made_of[name] = [part for value in values for part in _names_in(value)]
        parameters = {node.arg for node in self.nodes if isinstance(node, ast.arg)}
        self._unbound = parameters - self._values.keys() - {"self", "spark"}

    @property
    def method_calls(self) -> list[tuple[ast.Call, ast.Attribute]]:
        return [(n, n.func) for n in self.nodes if isinstance(n, ast.Call) and isinstance(n.func, ast.Attribute)]

    def values_of(self, node: ast.expr) -> list[ast.expr]:
        """Returns all that a name is bound to. Any other expression is its own value."""
        return (self._values.get(node.id) if isinstance(node, ast.Name) else None) or [node]

    def behind(self, node: ast.AST) -> list[ast.AST]:
        """Returns the expression, and all that its names may stand for."""
        return [node, *(value for name in self._names_behind(node) for value in self._values.get(name, ()))]

    def table_names_behind(self, node: ast.AST) -> set[str] | None:
        """Returns the words in its texts, any of which may name a table.

        None if it may be made of something unknown.
        """
        parts = [part for value in self.behind(node) for part in ast.walk(value)]
        reads = [
            self.texts.get(part) for part in parts if isinstance(part, ast.Call) and _called(part) in ("table", "sql")
        ]
        if self._unbound & self._names_behind(node):
            return None
        texts = [*filter(None, reads), *(str(part.value) for part in parts if isinstance(part, ast.Constant))]
        return {name for text in texts for name in re.findall(r"[\w.`-]+", text)}

    def _names_behind(self, node: ast.AST) -> set[str]:
        return reachable(_names_in(node), self._made_of)

    def _bindings(self, node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
        match node:
            case ast.Assign(targets=targets, value=value):
                yield from ((name, value) for target in targets for name in _bound_by(target))
            case (
                ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.AugAssign(target=target, value=value)
                | ast.NamedExpr(target=target, value=value)
                | ast.For(target=target, iter=value)
                | ast.comprehension(target=target, iter=value)
            ):
                yield from ((name, value) for name in _bound_by(target))
            case ast.FunctionDef(name=name):
                yield from ((name, end.value) for end in ast.walk(node) if isinstance(end, ast.Return) and end.value)
            case ast.Call(func=ast.Attribute(value=owner, attr="transform"), args=[function, *others]):
                yield from self._passed(ast.Call(function, [owner, *others], node.keywords))
            case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="append" | "extend"), args=[value]):
                yield name, value
            case ast.Call():
                yield from self._passed(node)

    def _passed(self, call: ast.Call) -> Iterator[tuple[str, ast.expr]]:
        for function in self._functions.get(_called(call), ()):
            names = [each.arg for each in [*function.args.posonlyargs, *function.args.args] if each.arg != "self"]
            yield from zip(names, call.args, strict=False)
            yield from ((keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg)


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _names_in(node: ast.AST) -> list[str]:
    """An attribute counts too, as in `steps.load()` or `self.rows`."""
    parts = (part for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute))
    return [part.id if isinstance(part, ast.Name) else part.attr for part in parts]


def _bound_by(target: ast.expr) -> list[str]:
    return _names_in(target.value if isinstance(target, ast.Subscript) else target)
