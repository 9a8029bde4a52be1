"""Reads the SQL and Python files that a pipeline names: renders them, finds what they read, reports their faults."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from importlib.util import decode_source
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pipetree_assets.config.document import MAX_BYTES
from pipetree_assets.config.names import TableNames
from pipetree_assets.config.pipeline import Pipeline
from pipetree_assets.config.problems import KeyPath, Place, Problems
from pipetree_assets.config.variables import Variables
from pipetree_assets.errors import ConfigError, did_you_mean
from pipetree_assets.graph.logic_scan import ANY_VARIABLE, LogicScan
from pipetree_assets.graph.parse_cache import ParseCache
from pipetree_assets.graph.python_code.purity import is_pure_python
from pipetree_assets.graph.python_code.scan import scan_python

if TYPE_CHECKING:
    from pipetree_assets.graph.templates import Rendered, Templates

# These differ between two writes of the same row, so they must not take part in a `UNION` or `DISTINCT` unasked.
LOAD_COLUMNS = frozenset(["_inserted_at", "_updated_at", "_valid_from", "_valid_to", "_execution_id", "_source_system"])
_TODAY = re.compile(r"(?i)\b(current_date|curdate)\b(\s*\(\s*\))?")


@dataclass(frozen=True)
class RunFacts:
    """The global `run` of Python logic. Outside a run, as in `pipetree test`, nothing is stored either."""

    dry_run: bool = True
    deferred: bool = False


@dataclass(frozen=True)
class Logic:
    path: Path
    language: Literal["sql", "python"]
    # Of a template, as rendered.
    text: str
    # The pipeline's stored tables that it reads, also through views, its own included, in name order.
    tables: list[str]
    # It is known to read no others.
    is_closed: bool
    # A sentence about each name that it reads and that looks like a slip for one of the pipeline's.
    slips: dict[str, str] = field(default_factory=dict)
    # The SQL of each view that it reads, directly or not. A view comes after those that it reads.
    views: Mapping[str, str] = field(default_factory=dict)
    # For Python: the variables that it asks for.
    variables: Variables | None = None
    # The names of the variables that it or its views ask for, in either language.
    asked: frozenset[str] = frozenset()
    # Its own file, the macros and its views, as they are written.
    sources: tuple[str, ...] = ()
    run: RunFacts = RunFacts()
    # The words of its code, its views, its modules and its variables, in lower case.
    words: frozenset[str] = frozenset()
    # Not for a query at the prompt, whose `*` shows a table as it is stored.
    hides_load_columns: bool = True

    @staticmethod
    def of_query(sql: str) -> "Logic":
        words = frozenset(re.findall(r"\w+", sql.lower()))
        return Logic(Path("query"), "sql", sql, [], is_closed=False, words=words, hides_load_columns=False)

    @property
    def hidden(self) -> frozenset[str]:
        """The parents' columns that it does not see."""
        return LOAD_COLUMNS - self.words

    @cached_property
    def pure(self) -> bool:
        """Whether its result depends on its tables alone."""
        return self._are_pure(self.texts)

    def would_repeat_itself(self, *, on_one_day: bool) -> bool:
        """Like `pure`, but also for plain PySpark, and `on_one_day` for logic that reads the date."""
        if self.language == "python":
            return self.is_closed and bool(self.tables) and is_pure_python(self.text, self.words, on_one_day=on_one_day)
        return self._are_pure(_TODAY.sub("null", text) for text in self.texts) if on_one_day else self.pure

    def _are_pure(self, texts: Iterable[str]) -> bool:
        if self.language != "sql" or not self.is_closed:
            return False
        from pipetree_assets.graph.sql_code.scan import is_pure_sql

        return all(map(is_pure_sql, texts))

    @property
    def texts(self) -> list[str]:
        return [*self.views.values(), self.text]


@dataclass(frozen=True)
class LogicFile:
    """Its `logic.tables` are still the names that it reads itself, views too."""

    logic: Logic
    # The first place where it reads one of those.
    place_of: Callable[[str], Place]
    # Those of them that it names with `ref()`.
    refs: set[str] = field(default_factory=set)


class LogicFiles:
    def __init__(self, pipeline: Pipeline, names: TableNames, problems: Problems) -> None:
        self._pipeline, self._names, self._problems = pipeline, names, problems
        # The variables that any file has asked for.
        self.asked: set[str] = set()
        self.cache = ParseCache(pipeline.path, len(pipeline.declared))

    def read(self, file: Path, path: KeyPath, *, must_be_sure: str | None) -> LogicFile:
        """`must_be_sure` is the advice for a file whose reads can't all be found; None if that is no fault."""
        language: Literal["sql", "python"] = "sql" if file.suffix.lower() == ".sql" else "python"
        text, rendered, place = self._source(file, language, path)
        found = LogicScan() if text is None else self._scan(text, language)
        found.errors += [(f"{cause}. {must_be_sure}", line) for cause, line in found.doubts if must_be_sure]
        lines: dict[str, int] = {}
        slips: dict[str, str] = {}
        is_closed = not found.doubts
        for name, line in found.reads:
            try:
                if fqn := self._names.resolve(name):
                    lines.setdefault(fqn, line)
                else:
                    is_closed = False
                    if name not in slips and (slip := _unknown_table(name, self._names)):
                        slips[name] = slip
                        self._problems.warn(path, slip, place(line))
            except ConfigError as error:
                found.errors.append((str(error), line))
        for cause, line in found.errors:
            self._problems.add(path, cause, place(line))
        variables = self._asked_for(found)
        words = frozenset([*found.words, *re.findall(r"\w+", str(variables.described()).lower() if variables else "")])
        logic = Logic(file, language, text or "", sorted(lines), is_closed, slips, variables=variables, words=words)
        asked, sources = (rendered.variables, rendered.sources) if rendered else (found.variables, [logic.text])
        logic = replace(logic, asked=frozenset(asked), sources=tuple(sources))
        return LogicFile(logic, lambda fqn: place(lines[fqn]), rendered.refs & lines.keys() if rendered else set())

    def _scan(self, text: str, language: str) -> LogicScan:
        return LogicScan(**self.cache.get((language, text), lambda: vars(_parse(text, language))))

    def _source(
        self, file: Path, language: str, path: KeyPath
    ) -> tuple[str | None, "Rendered | None", Callable[[int], Place]]:
        """The text to run, or None after a fault; the template as rendered; and where each line was written."""
        shown, written = self._shown(file), self._text(file, path)
        if not (written and language == "sql" and self._pipeline.defaults.templates):
            return written, None, partial(Place, shown)
        if (rendered := self._render(written, shown, path)) is None:
            return None, None, partial(Place, shown)
        origins = cache(lambda: self._templates.lines_of(written, shown))
        return rendered.text, rendered, lambda line: Place(shown, origins()[min(line, len(origins())) - 1])

    def _asked_for(self, found: LogicScan) -> Variables | None:
        variables = self._pipeline.variables
        names = variables.names if ANY_VARIABLE in found.variables else found.variables
        self.asked |= names
        return variables.only(names) if found.variables else None

    def _shown(self, file: Path) -> str:
        return os.path.join(os.path.dirname(self._problems.file), os.path.relpath(file, self._pipeline.base_dir))

    def _text(self, file: Path, path: KeyPath) -> str | None:
        try:
            if file.stat().st_size <= MAX_BYTES:
                is_python = file.suffix.lower() == ".py"
                return decode_source(file.read_bytes()) if is_python else file.read_text(encoding="utf-8-sig")
            cause, line = "the file is over the limit of 16 MB", 1
        except OSError as error:
            cause, line = f"the file can't be read: {error.strerror}", 1
        except (UnicodeDecodeError, SyntaxError) as error:
            line = error.object.count(b"\n", 0, error.start) + 1 if isinstance(error, UnicodeDecodeError) else 1
            cause = "the file is not UTF-8 text. Save it as UTF-8"
        self._problems.add(path, cause, Place(self._shown(file), line))
        return None

    def _render(self, text: str, shown: str, path: KeyPath) -> "Rendered | None":
        from pipetree_assets.graph.templates import TemplateFault

        try:
            rendered = self._templates.render(text, shown)
        except TemplateFault as fault:
            self._problems.add(path, str(fault), fault.place)
            if fault.is_over_limit:
                # Each further template might take as long.
                self._problems.raise_errors()
            return None
        self.asked |= rendered.variables
        return rendered

    @cached_property
    def _templates(self) -> "Templates":
        from pipetree_assets.graph.templates import TemplateFault, Templates

        templates, has_faults = Templates(self._pipeline.variables, self._names, self.cache), False
        for file in sorted((self._pipeline.base_dir / "macros").rglob("[!.]*")):
            if file.suffix.lower() in (".sql", ".jinja", ".j2") and file.is_file():
                try:
                    templates.add_macros(self._text(file, ()) or "", self._shown(file))
                except TemplateFault as fault:
                    self._problems.add((), str(fault), fault.place)
                    has_faults = True
        if has_faults:
            # Every use of those macros would be reported too.
            self._problems.raise_errors()
        return templates


def _parse(text: str, language: str) -> LogicScan:
    if language == "python":
        return scan_python(text)
    from pipetree_assets.graph.sql_code.scan import scan_sql

    return scan_sql(text)


def _unknown_table(name: str, names: TableNames) -> str | None:
    """A sentence about a name that is no table of the pipeline, if it looks as if it was meant to be one."""
    parts = name.replace("`", "").lower().split(".")
    candidates = [known for known in names.spellings if known.count(".") == len(parts) - 1]
    is_in_our_schema = len(parts) == 2 and any(known.lower().startswith(f"{parts[0]}.") for known in candidates)
    hint = did_you_mean(".".join(parts), candidates) if is_in_our_schema or len(parts) == 1 else ""
    return f"`{name}` is no table of this pipeline.{hint}" if is_in_our_schema or hint else None
