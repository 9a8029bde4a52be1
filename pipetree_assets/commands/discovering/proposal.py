"""Chooses the key of a database's table and the way to read it, and says why where that is not obvious."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from pipetree_assets.config.column_names import is_safe, safe_name
from pipetree_assets.merge.batch.naming import apart_from_audit
from pipetree_assets.sources.databases.catalog.model import DatabaseTable, Trait

_LOOKS_LIKE_CURSOR = re.compile(r"(?i)(last_?)?(updated?|modified|changed)(_?(at|on|date|time|ts))?")


@dataclass(frozen=True)
class LogVerdict:
    # Why the table's log can't be read, or None if it can. It is empty where the reason is the same for all tables.
    refusal: str | None
    # The generated columns that would sooner or later fail the table.
    to_drop: Sequence[str] = ()


# It takes the table's `source.object`, and its key as the source spells it.
JudgeLog = Callable[[str, list[str]], LogVerdict]


@dataclass(frozen=True)
class Proposal:
    # The keys of the declaration.
    keys: dict[str, Any]
    remarks: list[str]


def propose(system: str, table: DatabaseTable, judge_log: JudgeLog, *, is_empty: bool) -> Proposal:
    names, makes_safe = _column_names(table)
    key, remarks = _key(table)
    source: dict[str, Any] = {"system": system, "object": object_to_read(table)}
    keys: dict[str, Any] = {"description": table.comment} if table.comment.strip() else {}
    keys |= {"source": source, "strategy": "scd2" if key else "replace"}
    columns = _columns(table, names)
    if key:
        keys["business_key"] = [names[column] for column in key]
        verdict = judge_log(source["object"], key)
        remarks += [verdict.refusal] if verdict.refusal else []
        cursors = [c for c in table.columns if c.is_required and c.trait in (Trait.ROWVERSION, Trait.ON_UPDATE)]
        cursor = next((column for column in cursors if column.name not in key), None)
        if verdict.refusal is None:
            source["capture"] = "log"
            for name in verdict.to_drop:
                columns[names[name]] = {"drop": True}
                remarks.append(
                    f"`{name}` is dropped, as it is generated from values that the log omits if they are long. If they "
                    "are always short, or the table has REPLICA IDENTITY FULL, you can keep it."
                )
        elif cursor:
            source["incremental"] = {"column": cursor.name, "deletes": "compare_keys"}
            if cursor.trait is Trait.ROWVERSION:
                # An update that changes no value counts it up too.
                keys["merge"] = {"ignore_columns": [names[cursor.name]]}
            else:
                remarks.append(f"`{cursor.name}` misses a change that sets it by hand, or comes by a foreign key.")
        else:
            keys["merge"] = {"snapshot": True}
            remarks += _possible_cursor(table)
            if is_empty:
                keys["merge"]["snapshot_allow_empty"] = True
                remarks.append("It is empty now, which would otherwise fail a snapshot.")
    if any(not is_safe(column.name) for column in table.columns):
        keys["column_names"] = "safe" if makes_safe else "keep"
    keys |= {"columns": columns} if columns else {}
    return Proposal(keys, [*remarks, *_remarks_on_columns(table, makes_safe)])


def object_to_read(table: DatabaseTable) -> str:
    """Gives the table's name, or a query if only letter case tells some of its columns apart."""
    given = [column.name for column in table.columns]
    if (distinct := numbered(given)) == given:
        return table.object
    listed = (_quote(old) + f" as {_quote(new)}" * (old != new) for old, new in zip(given, distinct, strict=True))
    return f"select {', '.join(listed)} from {'.'.join(map(_quote, table.parts))}"


def numbered(names: Sequence[str], taken: Collection[str] = ()) -> list[str]:
    """Puts `_2`, `_3` and so on after each name that has come before or is taken, letter case aside."""
    used, reserved, result = {*taken}, set(map(str.lower, names)), []
    for name in names:
        if name.lower() in used:
            others = (f"{name}_{number}" for number in count(2))
            name = next(other for other in others if other.lower() not in used and other.lower() not in reserved)
        used.add(name.lower())
        result.append(name)
    return result


def _column_names(table: DatabaseTable) -> tuple[dict[str, str], bool]:
    """Gives our name for each column, and whether `column_names: safe` keeps them all apart."""
    given = [column.name for column in table.columns]
    kept = list(map(apart_from_audit, numbered(given)))
    safe = list(map(safe_name, kept))
    makes_safe = numbered(safe) == safe
    return dict(zip(given, safe if makes_safe else kept, strict=True)), makes_safe


def _key(table: DatabaseTable) -> tuple[list[str], list[str]]:
    """Gives the key, which may be empty, and the remarks on it."""
    if table.primary_key:
        return table.primary_key, []
    if table.is_view:
        return [], ["A view has no key, so each run replaces the rows. For history, use scd2 with a `business_key`."]
    required = {column.name for column in table.columns if column.is_required}
    if key := next((key for key in table.unique_keys if required.issuperset(key)), None):
        return key, [f"It has no primary key, so its key is the unique index on {', '.join(key)}."]
    return [], ["It has no primary key and no unique index without NULLs, so each run replaces the rows."]


def _possible_cursor(table: DatabaseTable) -> list[str]:
    names = [column.name for column in table.columns if _LOOKS_LIKE_CURSOR.fullmatch(column.name)]
    return [
        f"Each run reads it whole. If every change sets `{name}`, put `incremental: {{column: {name}, "
        "deletes: compare_keys}` under `source`, and take out `merge`."
        for name in names[:1]
    ]


def _columns(table: DatabaseTable, names: dict[str, str]) -> dict[str, dict[str, Any]]:
    declared = {}
    for column in table.columns:
        keys = {"type": "string"} if column.trait is Trait.TEXT_ONLY else {}
        keys |= {"description": column.comment} if column.comment.strip() else {}
        # In YAML, the key `<<` merges mappings.
        if keys and names[column.name].strip() not in ("", "<<"):
            declared[names[column.name]] = keys
    return declared


def _remarks_on_columns(table: DatabaseTable, makes_safe: bool) -> Iterator[str]:
    if object_to_read(table) != table.object:
        yield "Some of its columns differ only in letter case, so a query renames them."
    if not makes_safe:
        yield "Its columns keep their names, as two would have the same one with `_` for spaces."
    for column in table.columns:
        if column.trait is Trait.TEXT_ONLY:
            yield f"`{column.name}` is read as text, since a table can't store its type."
        elif column.trait is Trait.OPAQUE:
            yield f"`{column.name}` comes as bytes in the server's own format. To convert it, read a view."


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
