"""Jinja's sandbox, which keeps a template from Python and from files, with limits on time and size besides."""

import re
import time
from collections.abc import Callable, Mapping, Sequence, Sized
from functools import wraps
from types import CodeType
from typing import Any, NoReturn

from jinja2 import Environment, StrictUndefined, TemplateSyntaxError, nodes
from jinja2.runtime import Context, Macro
from jinja2.sandbox import SandboxedEnvironment

from pipetree_assets.config.document import MAX_BYTES

MAX_SECONDS = 2
_MAX_BITS = 10_000
_OF_OTHER_FILES = (nodes.Import, nodes.FromImport, nodes.Include, nodes.Extends)
_JINJAS_STATE = (Context, Environment, nodes.EvalContext)


class OverLimit(Exception):
    """The template takes too long, or makes too much."""


class Returned(Exception):
    """A macro has called `return()`. The call of that macro gives the value, in place of its text."""


def _return(value: Any) -> NoReturn:
    raise Returned(value)


class Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**", "+", "%"])

    def __init__(self) -> None:
        # A template is rendered once, so optimizing it takes longer than it saves.
        extensions = ["jinja2.ext.do", "jinja2.ext.loopcontrols"]
        super().__init__(undefined=StrictUndefined, extensions=extensions, optimized=False)
        # A version of the logic must not change by chance.
        del self.globals["lipsum"], self.filters["random"]
        self.globals["return"] = _return
        self.filters = {name: self._limited(name, function) for name, function in self.filters.items()}
        self.start_clock()

    def start_clock(self) -> None:
        self._deadline = time.thread_time() + MAX_SECONDS

    def guarded(self, tree: nodes.Template, file: str) -> CodeType:
        """Makes each turn of a loop and each assignment a call, since `call` is where the limits are checked."""
        for node in list(tree.find_all((nodes.For, nodes.Assign, *_OF_OTHER_FILES))):
            if isinstance(node, _OF_OTHER_FILES):
                raise TemplateSyntaxError(
                    "a template reads no other file. Those in macros/ need no import", node.lineno
                )
            field = "test" if isinstance(node, nodes.For) else "node"
            value = getattr(node, field) or nodes.Const(True)
            setattr(node, field, calling(nodes.EnvironmentAttribute("same"), value, line=node.lineno))
        for joined in list(tree.find_all(nodes.Concat)):
            joined.nodes = [calling(nodes.EnvironmentAttribute("concatenated"), *joined.nodes, line=joined.lineno)]
        return self.compile(tree, filename=file)

    @staticmethod
    def same(value: Any) -> Any:
        return value

    @staticmethod
    def concatenated(*values: Any) -> str:
        return "".join(map(str, values))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A method of a text counts as the filter of its name.
        owner = getattr(function, "__self__", None)
        self._admit(getattr(function, "__name__", ""), [owner, *args] if isinstance(owner, str) else args, kwargs)
        try:
            return _small(super().call(context, function, *args, **kwargs))
        except Returned as returned:
            if not isinstance(function, Macro):
                raise
            return returned.args[0]

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator in ("+", "%"):
            self._admit("format" if operator == "%" else operator, [left, right], {})
        elif isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            _require(bits <= _MAX_BITS)
        else:
            for items, times in ((left, right), (right, left)):
                _require(not isinstance(times, int) or _size(items) * times <= MAX_BYTES)
        return _small(super().call_binop(context, operator, left, right))

    def _limited(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def limited(*args: Any, **kwargs: Any) -> Any:
            # Jinja hands some filters its own state first.
            self._admit(name, [arg for arg in args if not isinstance(arg, _JINJAS_STATE)], kwargs)
            return _small(function(*args, **kwargs))

        return limited

    def _admit(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if time.thread_time() > self._deadline:
            raise OverLimit(f"it has not ended within the limit of {MAX_SECONDS} s. Does a loop go on for ever?")
        values = [*args, *kwargs.values()]
        _require(_size(values) + _growth(name, values) <= MAX_BYTES)


def calling(function: nodes.Expr, *arguments: nodes.Expr, line: int) -> nodes.Call:
    return nodes.Call(function, list(arguments), [], None, None, lineno=line)


def _growth(name: str, values: Sequence[Any]) -> int:
    """About how much a function adds to its arguments, for those that could fill the memory in one call."""
    match name, values:
        case "center" | "ljust" | "rjust" | "zfill" | "batch" | "slice", [_, int() as width, *_]:
            return width
        case "indent" | "expandtabs", [str() as text, width, *_]:
            return (1 + text.count("\n") + text.count("\t")) * (width if isinstance(width, int) else _size(width))
        case "replace", [str() as text, str() as old, str() as new, *_]:
            return text.count(old) * len(new)
        case "join", [Sized() as one, Sized() as other, *_]:
            return len(one) * len(other)
        case "format", [str() as pattern, *_]:
            return sum(map(int, re.findall(r"[%:][^\s\d}]{0,3}(\d{1,20})", pattern)))
    return 0


def _size(value: Any) -> int:
    """About the length of its text. A list may hold one long text many times."""
    size, pending = 0, [value]
    while pending and size <= MAX_BYTES:
        item = pending.pop()
        size += len(item) if isinstance(item, str | bytes | list | tuple | dict) else 0
        if isinstance(item, list | tuple | dict):
            pending += item.values() if isinstance(item, dict) else item
    return size


def _small(value: Any) -> Any:
    _require(_size(value) <= MAX_BYTES)
    return value


def _require(is_small: bool) -> None:
    if not is_small:
        raise OverLimit("it makes a text, list or number past the limit")
