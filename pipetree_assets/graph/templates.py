"""Renders SQL files as Jinja, with `var()`, `ref()`, `source()` and macros. Importing this module imports Jinja."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import CodeType
from typing import Any

from jinja2 import Template, TemplateSyntaxError, UndefinedError, nodes

from pipetree_assets.config.document import MAX_BYTES
from pipetree_assets.config.names import TableNames
from pipetree_assets.config.problems import Place
from pipetree_assets.config.variables import Variables
from pipetree_assets.errors import ConfigError, did_you_mean
from pipetree_assets.graph.parse_cache import ParseCache
from pipetree_assets.graph.sandbox import OverLimit, Returned, Sandbox, calling
from pipetree_assets.graph.sql import literal, quote

_OF_DBT = {
    "config": "Put the table's settings in the pipeline file",
    "is_incremental": "Write the plain query: a run computes only what has changed",
    "this": "Name the table with `ref()`",
    "env_var": "Declare `vars: {NAME: {env: VARIABLE}}`, and use `var()`",
    "target": "Use `var()` for what differs between environments",
    "adapter": "Write Spark SQL: a template can't ask a database",
}


class TemplateFault(Exception):
    def __init__(self, cause: str, place: Place, *, is_over_limit: bool = False) -> None:
        super().__init__(cause)
        self.place, self.is_over_limit = place, is_over_limit


@dataclass(frozen=True)
class Rendered:
    text: str
    # The tables that `ref()` has named, and the variables that `var()` has.
    refs: set[str]
    variables: set[str]
    # The template as it is written, and the files of macros.
    sources: list[str]


class Templates:
    def __init__(self, variables: Variables, names: TableNames, cache: ParseCache) -> None:
        self._variables, self._names, self._cache = variables, names, cache
        self._sandbox = Sandbox()
        self._sandbox.filters |= {"literal": literal, "identifier": lambda name: quote(str(name))}
        # Shared, not copied, so that a macro can call one from a file that is read later.
        self._known: dict[str, Any] = {
            **self._sandbox.globals,
            "var": self._var,
            "ref": self._ref,
            "source": self._source,
        }
        self._macro_places: dict[str, Place] = {}
        self._macro_files: list[str] = []
        self._files: set[str] = set()
        self._refs: set[str] = set()
        self._asked: set[str] = set()

    def add_macros(self, text: str, file: str) -> None:
        self._macro_files.append(text)
        with self._blaming(file):
            tree = self._sandbox.parse(text, filename=file)
            module = self._template(self._sandbox.guarded(tree, file)).make_module(self._known, shared=True)
        for macro in (node for node in tree.body if isinstance(node, nodes.Macro)):
            place = Place(file, macro.lineno)
            if macro.name in self._known:
                other = self._macro_places.get(macro.name)
                taken = f"is already defined at {other}" if other else "has the name of a built-in function"
                raise TemplateFault(f"the macro `{macro.name}` {taken}", place)
            # One whose name starts with `_` is for its own file.
            if hasattr(module, macro.name):
                self._known[macro.name], self._macro_places[macro.name] = getattr(module, macro.name), place

    def render(self, text: str, file: str) -> Rendered:
        self._refs, self._asked, sources = set(), set(), [text, *self._macro_files]
        if re.search(r"\{[{%#]", text):
            with self._blaming(file):
                code = self._cache.get(("template", text, file), lambda: self._compile(text, file))
                text = "".join(self._pieces(code))
        return Rendered(text, self._refs, self._asked, sources)

    def lines_of(self, text: str, file: str) -> list[int]:
        """For each rendered line, the template's line that gave its first word. It renders the template again."""
        line, is_written, lines, is_blank = 1, True, [1], True

        def at(number: int, is_template_text: bool) -> None:
            nonlocal line, is_written
            line, is_written = number, is_template_text

        tree = self._sandbox.parse(text, filename=file)
        _announce_outputs(tree)
        tree.set_lineno(1).set_environment(self._sandbox)
        for piece in self._pieces(self._sandbox.guarded(tree, file), _at=at):
            for offset, part in enumerate(piece.split("\n")):
                if offset:
                    lines.append(line)
                    is_blank = True
                if is_blank:
                    lines[-1], is_blank = line + offset * is_written, not part.strip()
        return lines

    def _pieces(self, code: CodeType, **names: Any) -> Iterator[str]:
        size = 0
        self._sandbox.start_clock()
        for piece in self._template(code).generate(self._known | names):
            if (size := size + len(piece)) > MAX_BYTES:
                raise OverLimit("it renders more than the limit of 16 MB")
            yield piece

    def _compile(self, text: str, file: str) -> CodeType:
        return self._sandbox.guarded(self._sandbox.parse(text, filename=file), file)

    def _template(self, code: CodeType) -> Template:
        self._files.add(code.co_filename)
        return Template.from_code(self._sandbox, code, self._sandbox.make_globals(None))

    def _var(self, name: str, *default: Any, **named: Any) -> Any:
        self._asked.add(name)
        return self._variables.value(name, *default, **named)

    def _ref(self, name: str, *more: Any, **named: Any) -> str:
        if more or named:
            raise ConfigError(
                "`ref()` takes one name, such as `ref('silver.client')`: there are no packages or versions"
            )
        if (fqn := self._names.resolve(".".join(map(quote, str(name).split("."))))) is None:
            raise ConfigError(f"no table is named `{name}`.{did_you_mean(str(name), self._names.spellings)}")
        self._refs.add(fqn)
        return ".".join(part if re.fullmatch(r"[A-Za-z_]\w*", part) else quote(part) for part in fqn.split("."))

    def _source(self, group: str, name: str) -> str:
        """Gives the table `group.name` if there is one, and else the only table of that name."""
        is_schema = self._names.resolve(f"{quote(str(group))}.{quote(str(name))}")
        return self._ref(f"{group}.{name}" if is_schema else name)

    @contextmanager
    def _blaming(self, file: str) -> Iterator[None]:
        self._sandbox.start_clock()
        try:
            yield
        except TemplateSyntaxError as error:
            raise TemplateFault(f"the template does not parse: {error.message}", Place(file, error.lineno)) from None
        except Exception as error:
            # Jinja rewrites the traceback so that it has the templates' own lines.
            frames = traceback.walk_tb(error.__traceback__)
            stack = [Place(frame.f_code.co_filename, line) for frame, line in frames]
            own, *called = [place for place in stack if place.file in self._files] or [Place(file, 1)]
            cause = self._cause(error).rstrip(".") + (f" (in the macro at {called[-1]})" if called else "")
            raise TemplateFault(cause, own, is_over_limit=isinstance(error, OverLimit)) from None

    def _cause(self, error: Exception) -> str:
        if isinstance(error, Returned):
            return "`return()` is only for a macro"
        if isinstance(error, RecursionError):
            return "a macro calls itself without end, or the template is nested too deeply"
        if isinstance(error, UndefinedError) and (found := re.fullmatch(r"'(\w+)' is undefined", str(error))):
            name = found[1]
            if name in _OF_DBT:
                return f"`{name}` is dbt's own. {_OF_DBT[name]}"
            hint = f" Write `var('{name}')`" if name in self._variables.names else did_you_mean(name, self._known)
            return f"`{name}` is not defined.{hint}"
        return str(error) if isinstance(error, ConfigError | OverLimit) else f"{type(error).__name__}: {error}"


def _announce_outputs(node: nodes.Node) -> None:
    """Puts a call of `_at` before each piece of output. What a macro or a block gathers counts as one piece."""
    for field in ("body", "else_"):
        statements: list[nodes.Node] = []
        for statement in getattr(node, field, []):
            if not isinstance(statement, nodes.Output):
                statements.append(statement)
                if isinstance(statement, nodes.For | nodes.If | nodes.With):
                    _announce_outputs(statement)
                continue
            for piece in statement.nodes:
                where = nodes.Const(piece.lineno), nodes.Const(isinstance(piece, nodes.TemplateData))
                statements += [
                    nodes.ExprStmt(calling(nodes.Name("_at", "load"), *where, line=piece.lineno)),
                    nodes.Output([piece]),
                ]
        if statements:
            setattr(node, field, statements)
    for branch in getattr(node, "elif_", []):
        _announce_outputs(branch)
