"""Says in the user's terms what is wrong with logic, where the engine's own words don't."""

import ast
import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from pipetree_assets.engine.dialect import Refused
from pipetree_assets.engine.dialect.failures import unknown_column
from pipetree_assets.engine.errors import is_from_engine
from pipetree_assets.errors import LogicError
from pipetree_assets.graph.jinja import JINJA_ADVICE
from pipetree_assets.graph.python_code.scan import parse_python
from pipetree_assets.logic.handover.messages import Task
from pipetree_assets.report.digest import shorten

_AUDIT_TIME = re.compile(r"\b_(?:valid_from|valid_to|inserted_at|updated_at)\b", re.IGNORECASE)
# What the two engines and the dialect say of a bigint compared with a timestamp, a date, or the text of either.
_BIGINT_AND_TIME = re.compile(
    r"(?=.*(?:Int64|BIGINT))(?:(?=.*(?:common argument type|DIFF_TYPES|coerce)).*(?:Timestamp|Date32|TIMESTAMP|DATE)"
    r"|(?=.*cast).*'\d{4}-\d\d-\d\d)"
    r"|(?:the order|equality) of (?:date and integer|integer and timestamp)"
)
_NO_COLUMN = re.compile(r"There is no column `(.+?)`|Cannot find column (.+?)\.(?: |$)")
_NO_COLUMN_ON_SPARK = re.compile(r"UNRESOLVED_COLUMN.*?name `(.+?)` cannot")
_MOST_LINES, _LONGEST_LINE = 3, 120
_SPARKS_PLACE = re.compile(r"\(line (\d+), pos(?:ition)? \d+\)")


@contextmanager
def explaining(task: Task, columns_read: Collection[str] = ()) -> Iterator[None]:
    """A mistake that is certain becomes a plain `LogicError`, for which nothing is handed over.

    By the time of the error, `columns_read` has the columns of all tables that the logic has read, in lower case.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, LogicError) or is_from_engine(error):
            if _is_parse_error(error):
                logging.getLogger("pipetree_assets").debug("%s", error)
                raise LogicError(" ".join([_first_sentence(error), *getattr(error, "__notes__", [])])) from error
            if message := _audit_time(str(error), task) or _quoted_jinja(error, task):
                raise LogicError(message) from error
            if typo := _column_typo(error, task, columns_read):
                raise typo from error
        raise


@contextmanager
def naming_the_line(statement: str, file: str, above: int) -> Iterator[None]:
    """Spark quotes the statement as we gave it, with our names for its tables. Its lines are still the user's."""
    try:
        yield
    except Exception as error:
        # A view that the statement reads has named its own line.
        if _is_parse_error(error) and not hasattr(error, "__notes__") and (place := _SPARKS_PLACE.search(str(error))):
            lines = statement.split("\n")
            number = min(int(place[1]), len(lines))
            line = shorten(lines[number - 1].strip(), _LONGEST_LINE)
            error.add_note(f"({file}, line {above + number}: {line})")
        raise


def _is_parse_error(error: Exception) -> bool:
    """Only Apache Spark's counts. What the embedded engine can't parse may still be right."""
    return type(error).__name__ == "ParseException" and "== SQL" in str(error)


def _first_sentence(error: Exception) -> str:
    said = _SPARKS_PLACE.sub("", str(error).partition("== SQL")[0])
    said = re.sub(r"^\s*\[[\w.]+\]|SQLSTATE: \w+", "", said).strip().partition("\n")[0].rstrip(". ")
    said = re.sub(r"pipetree\d+_(\w+?)__", r"\1.", said)
    return f"Apache Spark can't parse the SQL: {shorten(said, 2 * _LONGEST_LINE)}."


def require_no_mistake(doubt: str, task: Task) -> None:
    """What is unproven because Spark refuses it too is not worth a start of Spark."""
    if message := _audit_time(doubt, task):
        raise LogicError(message)


def _audit_time(cause: str, task: Task) -> str | None:
    columns = list(dict.fromkeys(_AUDIT_TIME.findall(task.logic.text)))
    if not (columns and _BIGINT_AND_TIME.match(cause)):
        return None
    return (
        f"A timestamp or date is compared with a bigint. `{columns[0]}`, like all audit times, is a bigint of the form "
        f"yyMMddHHmmssSSS. Compare with to_timestamp(cast({columns[0]} as string), 'yyMMddHHmmssSSS') in its place."
    )


def _quoted_jinja(error: Exception, task: Task) -> str | None:
    """Inside quotes a template is valid SQL, and shows only when the text is cast."""
    found = re.search(r"'(\{\{.*?\}\})'", str(error).partition("\n")[0])
    return f"`{found[1]}` {JINJA_ADVICE}." if found and found[1] in task.logic.text else None


def _column_typo(error: Exception, task: Task, columns_read: Collection[str]) -> LogicError | None:
    """A Spark Connect client learns of an unknown column only after the line that names it has run."""
    if task.logic.language != "python":
        return None
    message, notes = str(error), getattr(error, "__notes__", [])
    if found := _NO_COLUMN.search(message):
        name = found[1] or found[2]
        message = message if found[1] else f"There is no column `{name}` at this step."
    elif name := unknown_column(error):
        message = f"There is no column `{name}` at this step."
    elif (found := _NO_COLUMN_ON_SPARK.search(message)) and not notes:
        name, message = found[1], message.partition("\n")[0]
    else:
        return None
    sources: dict[str, str | bytes] = {task.logic.path.name: task.logic.text}
    sources |= {f"{module.replace('.', '/')}.py": source for module, source in task.modules.items()}
    column = name.rpartition(".")[2].strip("`")
    places = {file: lines for file, source in sources.items() if (lines := _lines_naming(column, source))}
    # The embedded engine loses sight of some columns that Spark finds. One that the logic makes is named twice.
    mentions = sum(len(re.findall(rf"\b{re.escape(column)}\b", str(source))) for source in sources.values())
    is_certain = mentions == 1 and column.isidentifier() and column.lower() not in columns_read
    where = [f"({file}, line {' or '.join(map(str, lines[:_MOST_LINES]))})" for file, lines in places.items()]
    kind = LogicError if is_certain else Refused
    return kind(" ".join([message, *(where[:1] or notes or [f"({task.logic.path.name})"])]))


def _lines_naming(column: str, source: str | bytes) -> list[int]:
    """Finds where the name stands in a string, or as in `frame.name`."""
    word = re.compile(rf"(?<!\w){re.escape(column)}(?!\w)")
    lines = set()
    with suppress(SyntaxError):
        for node in ast.walk(parse_python(source)):
            match node:
                case ast.Attribute(attr=name, end_lineno=int() as line) if name == column:
                    lines.add(line)
                case ast.Constant(value=str() as text, end_lineno=int() as last) if found := word.search(text):
                    lines.add(min(node.lineno + text.count("\n", 0, found.start()), last))
    return sorted(lines)
