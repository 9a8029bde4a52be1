"""Parses the plainest SQL expressions into Spark Connect's messages, so that the embedded engine need not.

Sail 0.7 builds its grammar anew for each expression that it gets as text, and never frees it: 40 KB a time, or 2 MB for
a small table. It reads the messages made here as it would read the text. Whatever is beyond this grammar stays text,
so Sail alone reports mistakes. This module can go once Sail keeps its grammar (lakehq/sail#2528).
"""

import re
from collections.abc import Callable
from datetime import date
from functools import lru_cache
from typing import Any

from pyspark.sql.connect.proto import Expression

# The fields of a message.
_Node = dict[str, Any]

_PART = r"(?:[A-Za-z_]\w*|`(?:[^`]|``)+`)"
_SINGLE_NAME = re.compile(_PART, re.ASCII)
_NAME = re.compile(rf"{_PART}(?:\.{_PART})*", re.ASCII)
_STRING = re.compile(r"'[^'\\]*'")
_TOKEN = re.compile(rf"{_NAME.pattern}|{_STRING.pattern}|\d[\w.]*|[<>=!|]+|--|/\*|\S", re.ASCII)
_INTEGER = re.compile(r"(\d{1,18})(L?)", re.ASCII)
# These have a syntax of their own, so they are taken for neither a column nor a function.
_KEYWORD = re.compile(
    r"all|and|as|current_\w+|distinct|else|end|exists|extract|from|identifier|in|interval|is|not|or|overlay|position"
    r"|select|struct|substring|table|then|trim|values|when|with"
)
_OR, _AND, _NOT, _PREDICATE, _COMPARISON, _SUM, _PRODUCT = range(7)
_BINDING = (
    {"or": _OR, "and": _AND, "is": _PREDICATE, "in": _PREDICATE}
    | dict.fromkeys(["=", "==", "<>", "!=", "<=>", "<", "<=", ">", ">="], _COMPARISON)
    | dict.fromkeys(["+", "-", "||"], _SUM)
    | dict.fromkeys(["*", "/", "%"], _PRODUCT)
)
_FUNCTION_OF = {"=": "==", "<>": "!=", "||": "concat"}
# Protobuf refuses a message of a hundred levels, and the plan around the expression takes some.
_MOST_LEVELS = 60
# Sail is quicker with a long list of values.
_LONGEST = 8000


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Expression | None:
    """Gives None for text that is beyond the grammar. All callers share the message, so none may change it."""
    try:
        node = _ExpressionParser(text).whole() if len(text) <= _LONGEST else None
        return Expression(**node) if node and _levels(node) <= _MOST_LEVELS else None
    except (ValueError, RecursionError):
        return None


class _ExpressionParser:
    """Each method reads one construct, or raises `ValueError`."""

    def __init__(self, text: str) -> None:
        # The next token is last.
        self._tokens = ["", *reversed(_TOKEN.findall(text))]

    def whole(self) -> _Node:
        node = self._argument()
        if self._skip("as"):
            node = {"alias": {"expr": node, "name": [_unquoted(self._take(_SINGLE_NAME)[0])]}}
        self._expect("")
        return node

    def _argument(self) -> _Node:
        return {"unresolved_star": {}} if self._skip("*") else self._expression()

    def _expression(self, weakest: int = _OR) -> _Node:
        """Reads on for as long as the operators bind at least as tightly as `weakest`."""
        if weakest <= _NOT and self._skip("not"):
            node, tightest = _call("not", self._expression(_NOT)), _AND
        else:
            node, tightest = self._operand(), _PRODUCT
        while weakest <= (binding := _BINDING.get(self._next, -1)) <= tightest:
            operator = self._tokens.pop().lower()
            if operator == "is":
                node = _call("isnotnull" if self._skip("not") else "isnull", node)
                self._expect("null")
            elif operator == "in":
                self._expect("(")
                node = _call("in", node, *self._list(self._expression))
                self._expect(")")
            else:
                node = _call(_FUNCTION_OF.get(operator, operator), node, self._expression(binding + 1))
            # A chain such as `a = b is null` is left to Sail.
            tightest = _AND if binding in (_PREDICATE, _COMPARISON) else binding
        return node

    def _operand(self) -> _Node:
        if self._skip("-"):
            return _call("-", self._operand())
        if self._skip("("):
            node = self._expression()
            self._expect(")")
            if "unresolved_attribute" not in node and self._skip("."):
                field = {"literal": {"string": _unquoted(self._take(_SINGLE_NAME)[0])}}
                return {"unresolved_extract_value": {"child": node, "extraction": field}}
            return node
        if self._skip("case"):
            return self._case()
        if (literal := self._literal()) is not None:
            return {"literal": literal}
        name = self._take(_NAME)[0]
        if _KEYWORD.fullmatch(name.lower()):
            raise ValueError(name)
        if not self._skip("("):
            return {"unresolved_attribute": {"unparsed_identifier": name}}
        if not name.isidentifier():
            raise ValueError(name)
        return self._cast(name.lower() == "try_cast") if name.lower() in ("cast", "try_cast") else self._function(name)

    def _literal(self) -> _Node | None:
        if self._next in ("true", "false"):
            return {"boolean": self._tokens.pop().lower() == "true"}
        if self._skip("null"):
            return {"null": {"null": {}}}
        if self._next.startswith("'"):
            return {"string": self._take(_STRING)[0][1:-1]}
        if self._next == "date" and self._tokens[-2].startswith("'"):
            self._expect("date")
            day = self._take(re.compile(r"'(\d{4}-\d\d-\d\d)'"))[1]
            return {"date": (date.fromisoformat(day) - date(1970, 1, 1)).days}
        if self._skip("0d"):
            return {"double": 0.0}
        if self._next[:1].isdigit():
            digits, suffix = self._take(_INTEGER).groups()
            return {"long" if suffix or int(digits) >= 2**31 else "integer": int(digits)}
        return None

    def _case(self) -> _Node:
        self._expect("when")
        parts: list[_Node] = []
        while not parts or self._skip("when"):
            parts.append(self._expression())
            self._expect("then")
            parts.append(self._expression())
        if self._skip("else"):
            parts.append(self._expression())
        self._expect("end")
        return _call("when", *parts)

    def _cast(self, is_try: bool) -> _Node:
        value = self._expression()
        self._expect("as")
        kind = self._take(_NAME)[0]
        if self._skip("("):
            kind += f"({','.join(self._list(lambda: self._take(_INTEGER)[0]))})"
            self._expect(")")
        self._expect(")")
        return {"cast": {"expr": value, "type_str": kind, **({"eval_mode": "EVAL_MODE_TRY"} if is_try else {})}}

    def _function(self, name: str) -> _Node:
        node = _call(name, *([] if self._next == ")" else self._list(self._argument)))
        self._expect(")")
        if not self._skip("over"):
            return node
        self._expect("(")
        window: _Node = {"window_function": node}
        if self._skip("partition"):
            self._expect("by")
            window["partition_spec"] = self._list(self._expression)
        if self._skip("order"):
            self._expect("by")
            window["order_spec"] = self._list(self._sort_order)
        if self._skip("rows"):
            self._expect("between")
            lower = self._frame_bound("preceding")
            self._expect("and")
            window["frame_spec"] = {
                "frame_type": "FRAME_TYPE_ROW",
                "lower": lower,
                "upper": self._frame_bound("following"),
            }
        self._expect(")")
        return {"window": window}

    def _frame_bound(self, side: str) -> _Node:
        if self._skip("unbounded"):
            self._expect(side)
            return {"unbounded": True}
        self._expect("current")
        self._expect("row")
        return {"current_row": True}

    def _sort_order(self) -> _Node:
        value = self._expression()
        is_ascending = self._skip("asc") or not self._skip("desc")
        nulls = "first" if is_ascending else "last"
        if self._skip("nulls"):
            nulls = self._take(re.compile("(?i)first|last"))[0]
        direction = "SORT_DIRECTION_ASCENDING" if is_ascending else "SORT_DIRECTION_DESCENDING"
        return {"child": value, "direction": direction, "null_ordering": f"SORT_NULLS_{nulls.upper()}"}

    def _list(self, item: Callable[[], Any]) -> list[Any]:
        items = [item()]
        while self._skip(","):
            items.append(item())
        return items

    @property
    def _next(self) -> str:
        return self._tokens[-1].lower()

    def _skip(self, word: str) -> bool:
        if is_next := self._next == word:
            self._tokens.pop()
        return is_next

    def _expect(self, word: str) -> None:
        if not self._skip(word):
            raise ValueError(self._next)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if (found := pattern.fullmatch(self._tokens[-1])) is None:
            raise ValueError(self._next)
        self._tokens.pop()
        return found


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name


def _call(name: str, *arguments: _Node) -> _Node:
    return {"unresolved_function": {"function_name": name, "arguments": list(arguments)}}


def _levels(value: object) -> int:
    if isinstance(value, dict):
        return 1 + _levels(list(value.values()))
    return max(map(_levels, value), default=0) if isinstance(value, list) else 0
