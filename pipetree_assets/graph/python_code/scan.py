"""Finds the tables that a Python file reads, without running it."""

import ast
import re
import warnings
from collections import Counter
from contextlib import suppress

from pipetree_assets.graph.logic_scan import ANY_VARIABLE, LogicScan

# Stands for a piece of text that is known only at run time.
_UNKNOWN = "__unknown_until_run__"
_MAX_TEXT = 2**20
_VIEW_MAKERS = ("createTempView", "createOrReplaceTempView", "registerTempTable")
# An unknown piece here is a value, and so names no table.
_VALUE_PLACES = ("=", "==", "<", ">", "<=", ">=", "<>", "!=", "limit", "between", "interval", "+", "-", "*", "/")


def parse_python(source: str | bytes) -> ast.Module:
    """Raises `SyntaxError` for whatever keeps the code from compiling."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            compile(tree, "logic", "exec", dont_inherit=True)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "it is nested too deeply") from None
    return tree


def parse_or_empty(source: str | bytes) -> ast.Module:
    """Code that does not compile counts as empty. Its error is reported when it is scanned or imported."""
    with suppress(SyntaxError):
        return parse_python(source)
    return ast.Module([], [])


def scan_python(text: str) -> LogicScan:
    try:
        tree = parse_python(text)
    except SyntaxError as error:
        return LogicScan(errors=[(f"the Python does not parse: {error.msg}", error.lineno or 1)])
    scanner = _Scanner(tree)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    # In the order in which they end, so that a view hides a table only from the reads that follow it.
    for call in sorted(calls, key=lambda call: (call.end_lineno, call.end_col_offset)):
        scanner.visit(call)
    scanner.find_variables(tree, calls)
    scanner.found.words = words_in(tree)
    return scanner.found


def texts_of(tree: ast.Module) -> dict[ast.Call, str | None]:
    """Returns the text of each call's first argument, with a name for each unknown piece, or None if all is unknown."""
    scanner = _Scanner(tree)
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args)
    return {call: None if (text := scanner.text_of(call.args[0])) == _UNKNOWN else text for call in calls}


def words_in(tree: ast.AST) -> set[str]:
    """Returns the attributes, keywords and texts below this node, whole and word by word, in lower case.

    Docstrings don't count, nor do the names of the columns that it drops.
    """
    nodes = list(ast.walk(tree))
    idle = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    drops = (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "drop")
    idle |= {id(name) for call in drops for name in call.args}
    texts = set()
    for node in nodes:
        match node:
            case ast.Attribute(attr=text) | ast.keyword(arg=str() as text):
                texts.add(text.lower())
            case ast.Constant(value=str() as text) if id(node) not in idle:
                texts.add(text.lower())
    return texts.union(*(re.findall(r"\w+", text) for text in texts))


class _Scanner:
    def __init__(self, tree: ast.Module) -> None:
        self.found = LogicScan()
        self.views: set[str] = set()
        self.constants: dict[str, str] = {}
        self.sessions = {"spark", "sparkSession", "SparkSession"}
        bindings = Counter(name for node in ast.walk(tree) for name in _names_bound_by(node))
        self.has_own_var = "var" in bindings
        for node in tree.body:
            for name, value in assignments_in(node):
                if bindings[name] == 1:
                    self.constants[name] = self.text_of(value)
        for inner in ast.walk(tree):
            self.sessions.update(name for name, value in assignments_in(inner) if self._is_session(value))

    def visit(self, call: ast.Call) -> None:
        if not isinstance(call.func, ast.Attribute):
            return
        method, owner = call.func.attr, call.func.value
        doubts = len(self.found.doubts)
        if method == "table":
            self._read_table(self._argument(call, 0, "tableName"), call.lineno)
        elif method == "forName" and ast.unparse(owner).endswith("DeltaTable"):
            self._read_table(self._argument(call, 1, "tableOrViewName"), call.lineno)
        elif method == "sql":
            self._read_sql(call)
        elif method in _VIEW_MAKERS:
            self.views.add(self._argument(call, 0, "name").lower())
        # The session may go by any name, but `pyarrow.table(rows)` hides no table.
        if method != "forName" and not self._is_session(owner):
            del self.found.doubts[doubts:]

    def find_variables(self, tree: ast.Module, calls: list[ast.Call]) -> None:
        named = {call.func: self._argument(call, 0, "name") for call in calls if getattr(call.func, "id", "") == "var"}
        for node in ast.walk(tree):
            # Where the file has a `var` of its own, only a call may be ours.
            if isinstance(node, ast.Name) and node.id == "var" and (node in named or not self.has_own_var):
                name = named.get(node, _UNKNOWN)
                self.found.variables.add(ANY_VARIABLE if _UNKNOWN in name else name)

    def _is_session(self, node: ast.expr) -> bool:
        """Says whether this is the session, or a reader or builder that hangs off it."""
        while isinstance(node, ast.Attribute | ast.Call):
            if isinstance(node, ast.Attribute) and node.attr in self.sessions:
                return True
            node = node.value if isinstance(node, ast.Attribute) else node.func
        return isinstance(node, ast.Name) and node.id in self.sessions

    def _argument(self, call: ast.Call, position: int, keyword: str) -> str:
        given = call.args[position : position + 1] or [item.value for item in call.keywords if item.arg == keyword]
        return self.text_of(given[0]) if given else _UNKNOWN

    def _read_table(self, name: str, line: int) -> None:
        if _UNKNOWN in name:
            self.found.doubts.append(("this table's name is known only at run time", line))
        elif name.strip("` ").lower() not in self.views:
            self.found.reads.append((name, line))

    def _read_sql(self, call: ast.Call) -> None:
        from pipetree_assets.graph.sql_code.scan import scan_statement
        from pipetree_assets.graph.sql_code.statement import split

        text = self._argument(call, 0, "sqlQuery")
        # Spark fills `{name}` with a DataFrame, a column or a literal.
        for keyword in call.keywords:
            text = text.replace(f"{{{keyword.arg}}}", "__argument__")
        inner = LogicScan()
        try:
            statements = [statement for statement, _ in split(text)]
        except ValueError as error:
            statements, inner.doubts = [], [(f"the SQL does not parse: {error}", 0)]
        for statement in statements:
            if any(
                _UNKNOWN in word and word[0] not in "'\"" and statement.word(index - 1) not in _VALUE_PLACES
                for index, word in enumerate(statement.words)
            ):
                inner.doubts.append(("this SQL is known only at run time", 0))
            if statement.is_query or statement.created_view or statement.dropped_view:
                scan_statement(statement, 0, self.views, inner)
        self.found.doubts += [(cause, call.lineno) for cause, _ in inner.doubts[:1]]
        for name, _ in inner.reads:
            if name != "__argument__" and not (inner.doubts and _UNKNOWN in name):
                self._read_table(name, call.lineno)

    def text_of(self, node: ast.expr) -> str:
        with suppress(LookupError, TypeError, ValueError, AttributeError, RecursionError):
            if len(text := self._evaluate(node)) <= _MAX_TEXT:
                return text
        return _UNKNOWN

    def _evaluate(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(value=str() | int() | float() as value):
                return str(value)
            case ast.Name(id=name):
                return self.constants[name]
            case ast.JoinedStr(values=parts):
                return "".join(map(self.text_of, parts))
            case ast.FormattedValue(value=inner, conversion=-1, format_spec=None):
                return self.text_of(inner)
            case ast.BinOp(left=left, op=ast.Add(), right=right) if not _is_number(left):
                return self.text_of(left) + self.text_of(right)
            case ast.BinOp(left=left, op=ast.Mod(), right=right):
                items = right.elts if isinstance(right, ast.Tuple) else [right]
                return _without_widths(self.text_of(left), r"%[-+ #]*[\d*]") % tuple(map(self.text_of, items))
            case ast.Call(func=ast.Attribute(value=owner, attr="format"), args=items, keywords=keywords):
                named = {str(keyword.arg): self.text_of(keyword.value) for keyword in keywords}
                return _without_widths(self.text_of(owner), r"\{\w*[:!.[]").format(*map(self.text_of, items), **named)
            case ast.Call(func=ast.Attribute(value=owner, attr="join"), args=[ast.List(elts) | ast.Tuple(elts)]):
                return self.text_of(owner).join(map(self.text_of, elts))
            case ast.Call(func=ast.Attribute(value=owner, attr="strip"), args=[]):
                return self.text_of(owner).strip()
            case ast.Call(func=ast.Name(id="dedent") | ast.Attribute(attr="dedent"), args=[inner]):
                return self.text_of(inner)
        return _UNKNOWN


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and not isinstance(node.value, str)


def _without_widths(template: str, pattern: str) -> str:
    if re.search(pattern, template):
        raise ValueError("only plain placeholders are followed")
    return template


def assignments_in(node: ast.AST) -> list[tuple[str, ast.expr]]:
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)) if len(names) == len(values):
            pairs = list(zip(names, values, strict=True))
        case ast.Assign(targets=targets, value=value):
            pairs = [(target, value) for target in targets]
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            pairs = [(target, value)]
        case _:
            pairs = []
    return [(target.id, value) for target, value in pairs if isinstance(target, ast.Name)]


def _names_bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
            return [name]
        case ast.alias(name=name, asname=other):
            return [other or name]
        case ast.FunctionDef() | ast.ClassDef() | ast.ExceptHandler() | ast.MatchAs():
            return [node.name] if node.name else []
    return []
