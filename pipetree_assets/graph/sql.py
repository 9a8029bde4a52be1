"""Splitting, checking and rewriting users' SQL. sqlglot is imported on first use."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from pipetree_assets.errors import LogicError

if TYPE_CHECKING:
    from pipetree_assets.graph.sql_code.statement import Statement, TableRead

# Start, end and new text.
_Edit = tuple[int, int, str]
_VERSION = re.compile(r"\s+(?:for\s+)?(?:system_)?version\s+as\s+of\s+(\d{1,18})\b", re.IGNORECASE)


def quote(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def string_literal(value: str | None) -> str:
    if value is None:
        return "cast(null as string)"
    # Some Sparks replace `${name}` even inside quotes.
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'").replace("${", "$\\u007b") + "'"


def literal(value: object) -> str:
    """Returns SQL for the value, whatever it holds. A list gives its items with commas, as `IN (...)` takes them."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case str():
            return string_literal(value)
        case date():
            return f"{'timestamp' if isinstance(value, datetime) else 'date'}'{value.isoformat()}'"
        case int() | float() | Decimal() if math.isfinite(value):
            # After a minus, another would start a comment.
            return f"({value})" if str(value).startswith("-") else str(value)
        case [_, *_]:
            return ", ".join(map(literal, value))
    raise ValueError(f"`{value}` has no SQL literal")


def split_statements(text: str) -> list[str]:
    """Returns the statements, each without its `;` and the comments around it."""
    return [statement.text for statement, _ in _split(text)]


def placed_statements(text: str) -> list[tuple[str, int]]:
    """Returns the same statements, each with the number of lines above it."""
    return [(statement.text, above) for statement, above in _split(text)]


def sql_words(text: str) -> set[str]:
    """Returns the text's tokens, whole and word by word, in lower case. Comments are left out."""
    tokens = {token.text.lower() for statement, _ in _split(text) for token in statement.tokens}
    return tokens.union(*(re.findall(r"\w+", token) for token in tokens))


def created_view(statement: str) -> str | None:
    """Returns the lower-case name of the temporary view that the statement creates."""
    with _syntax_errors():
        return _read(statement).created_view


def require_read_only(statement: str, own_views: Collection[str] | None = None) -> None:
    """Refuse all but a query and the creation or dropping of a temporary view: one of `own_views`, if given."""
    for parsed, _ in _split(statement):
        parsed.require_read_only(own_views)


def bind_tables(statement: str, view_for: Callable[[str], str | None], own_views: set[str]) -> str:
    """Replaces each table that the statement reads by the view that `view_for` names, if it names one."""
    parsed = _read(statement)
    with _syntax_errors():
        reads = [read for read in parsed.reads if len(read.parts) > 1 or read.parts[0].lower() not in own_views]
    views = {name: view_for(name) for name in dict.fromkeys(read.name for read in reads)}
    bound = [(read, view) for read in reads if (view := views[read.name])]
    unaliased = [read for read, _ in bound if _needs_alias(parsed, read)]
    aliases, edits = _requalify(parsed, unaliased)
    for read in unaliased:
        end = parsed.tokens[parsed.end_of_sample(read)].end + 1
        edits.append((end, end, f" AS {quote(aliases.get(_key(read), read.parts[-1]))}"))
    for read, view in bound:
        if _travels_in_time(parsed, read):
            raise LogicError(
                f"`{read.name}` is a table of the pipeline, which is read as it is now: no time travel. "
                "The one exception is `VERSION AS OF` a number, in `pipetree sql`; `pipetree show` lists the numbers."
            )
        edits.append((parsed.tokens[read.first].start, parsed.tokens[read.last].end + 1, quote(view)))
    return _edited(statement, edits)


def versions_in_names(text: str, schema_at: Callable[[str, int], str | None]) -> str:
    """Turns `t VERSION AS OF 3` into `s.t`, if `schema_at` gives a schema for that table and version."""
    statements = []
    for parsed, _ in _split(text) if _VERSION.search(text) else ():
        edits = []
        for read in parsed.reads:
            clause = _VERSION.match(parsed.text, parsed.tokens[read.last].end + 1)
            if clause and (schema := schema_at(read.name, int(clause[1]))):
                edits.append((parsed.tokens[read.first].start, clause.end(), f"{schema}.{quote(read.parts[-1])}"))
        statements.append(_edited(parsed.text, edits))
    return ";\n".join(statements) or text


def _edited(statement: str, edits: list[_Edit]) -> str:
    pieces, position = [], 0
    for start, end, text in sorted(edits):
        # Line breaks stay, so that the engine's errors name the user's lines.
        pieces += [statement[position:start], "\n" * statement.count("\n", start, end), text]
        position = end
    return "".join(pieces) + statement[position:]


def _split(text: str) -> list[tuple["Statement", int]]:
    from pipetree_assets.graph.sql_code.statement import split

    with _syntax_errors():
        return list(split(text.removeprefix("\ufeff")))


def _read(text: str) -> "Statement":
    from pipetree_assets.graph.sql_code.statement import statement_of

    return statement_of(text)


@contextmanager
def _syntax_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise LogicError(f"The SQL does not parse: {error}.") from None


def _key(read: "TableRead") -> tuple[str, ...]:
    return tuple(part.lower() for part in read.parts[-2:])


def _needs_alias(parsed: "Statement", read: "TableRead") -> bool:
    if parsed.has_alias(read) or parsed.is_table_query(read.first - 1):
        return False
    # The embedded engine takes no alias before a pivot, so there it is added only if some column uses it.
    if parsed.word(parsed.end_of_sample(read) + 1) in ("pivot", "unpivot"):
        name = read.parts[-1].lower()
        return any(t.text.lower() == name and parsed.word(i + 1) == "." for i, t in enumerate(parsed.tokens))
    return True


def _travels_in_time(parsed: "Statement", read: "TableRead") -> bool:
    after = " ".join(parsed.words[read.last + 1 : read.last + 5]).removeprefix("for ")
    return after.startswith(("@", "version as of", "timestamp as of", "system_version as of", "system_time as of"))


def _requalify(parsed: "Statement", unaliased: list["TableRead"]) -> tuple[dict[tuple[str, ...], str], list[_Edit]]:
    """Returns an alias for each table whose columns are written `schema.table.column`, and the edits to them."""
    wanted = {_key(read) for read in unaliased if len(read.parts) > 1}
    table_starts = {read.first for read in parsed.reads}
    aliases: dict[tuple[str, ...], str] = {}
    edits = []
    for first in range(len(parsed.tokens) if wanted else 0):
        if first in table_starts or parsed.word(first - 1) == "." or parsed.word(first + 1) != ".":
            continue
        chain = parsed.chain(first)[:-1]
        for skipped in (0, 1):
            pair = chain[skipped : skipped + 2]
            if (key := tuple(parsed.tokens[index].text.lower() for index in pair)) in wanted:
                if key not in aliases:
                    aliases[key] = "__".join(key) if _is_shared(parsed, key) else key[1]
                edits.append((parsed.tokens[first].start, parsed.tokens[pair[1]].end + 1, quote(aliases[key])))
                break
    if renamed := {key: alias for key, alias in aliases.items() if alias != key[1]}:
        edited = {start for start, _, _ in edits}
        qualifiers = (found for found in parsed.bare_qualifiers() if found[0] not in edited)
        edits += [(start, end, quote(renamed[key])) for start, end, key in qualifiers if key in renamed]
    return aliases, edits


def _is_shared(parsed: "Statement", key: tuple[str, ...]) -> bool:
    """Says whether another relation goes by this table's bare name, so that only the schema tells them apart."""
    others = (read for read in parsed.reads if _key(read) != key and not parsed.has_alias(read))
    return any(read.parts[-1].lower() == key[1] for read in others) or key[1] in parsed.relation_aliases
