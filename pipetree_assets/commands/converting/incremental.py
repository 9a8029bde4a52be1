"""Converts incremental models. Each goes on keeping the rows that its query no longer gives.

| In dbt | Here |
|---|---|
| A `unique_key` | The plain query, merged as scd1 |
| A key that many rows share, partitions or batches | The query with its filter, and the stored rows of other groups |
| No key | The query with its filter, appended |
| `insert_overwrite` without partitions | The plain query, which replaces the table |
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from pipetree_assets.commands.converting.draft import DraftProject, DraftTable
from pipetree_assets.commands.converting.history import add_import, key_columns
from pipetree_assets.commands.converting.manifest import Node, label
from pipetree_assets.commands.converting.models import add_logic
from pipetree_assets.commands.converting.own_text import NotRenderable
from pipetree_assets.commands.converting.queries import Queries, QueryFile
from pipetree_assets.commands.converting.report import Topic
from pipetree_assets.commands.converting.sql.inference import OTHERS
from pipetree_assets.commands.converting.sql.translation import Untranslatable
from pipetree_assets.commands.converting.sql.types import declarable
from pipetree_assets.commands.converting.variables import frozen_values, jinja_behind
from pipetree_assets.graph.sql import quote

_BLOCK = re.compile(
    r"(?s)\{%-?\s*if\s+\(?is_incremental\(\)\)?\s*-?%\}((?:(?!\{%).)*)(?:\{%-?\s*else\s*-?%\}((?:(?!\{%).)*))?\{%-?\s*endif\s*-?%\}"
)
_FILTER = re.compile(r"(?is)((?:\s|--[^\n]*\n|/\*.*?\*/)*)(where|and)\b(.*?)\s*")
# dbt's filter on a parent for one batch of a microbatch model.
_BATCH = re.compile(r"\(select \* from (\S+) where \S+ >= '[^']*' and \S+ < '[^']*'\)( _dbt_et_filter_subq_\w+)?")
_NOT_MERGED = ("merge_update_columns", "merge_exclude_columns", "incremental_predicates", "predicates")


def convert_incremental(draft: DraftProject, queries: Queries, table: DraftTable) -> None:
    node, config = table.node, table.node["config"]
    strategy, compiled = config.get("incremental_strategy"), _plain_query(draft, node)
    own = _BLOCK.sub(lambda block: block[2] or "", node["raw_code"])
    key = [] if strategy == "append" else key_columns(node)
    # On PostgreSQL, dbt merges each batch by its key.
    is_overwritten = strategy == "insert_overwrite" or (
        strategy == "microbatch" and draft.manifest.adapter != "postgres"
    )
    groups = _partitions(config) if is_overwritten else [] if _is_row_key(draft, node, key) else list(map(_name, key))
    if groups:
        _replace_groups(draft, queries, table, compiled, own, groups)
    elif key or is_overwritten:
        query = queries.file_for(node, queries.translate(node, compiled), own)
        table.keys |= {"strategy": "replace"} if is_overwritten else {"strategy": "scd1", "business_key": key}
        add_logic(draft, table, query)
        if not is_overwritten:
            sentence = (
                "It merges its plain query by its key. So it keeps rows that the query no longer gives, takes changes "
                "that dbt's filter passed over, and fails if two rows of one key differ."
            )
            draft.report.add(Topic.DIFFERS, label(node), sentence)
    else:
        _append(draft, queries, table, compiled, own)
    if strategy == "microbatch" and not groups:
        draft.report.add(Topic.DECIDE, label(node), "Its query gives the rows before its `begin` too.")
    if table.keys["strategy"] != "replace":
        add_import(draft, table)
    for option in filter(config.get, _NOT_MERGED):
        draft.report.add(Topic.DECIDE, label(node), f"`{option}` is not carried over: a merge takes whole rows.")


def _plain_query(draft: DraftProject, node: Node) -> str:
    """Gives the query of a first run. dbt has compiled that of a later one if the table existed."""
    compiled, rest = _BATCH.sub(r"\1", node["compiled_code"]), _BLOCK.sub("", node["raw_code"])
    is_unsure = _asks_outside_blocks(draft, node)
    blocks = Counter((" ".join(later.split()), first) for later, first in _BLOCK.findall(node["raw_code"]))
    for (later, first), count in blocks.items():
        # A block that names the table itself shows whether it was compiled.
        names_itself = bool(re.search(r"\bthis\s*-?\}\}", later))
        if names_itself and node["relation_name"] not in compiled:
            continue
        pieces = [r"\s*".join(map(re.escape, piece.split())) for piece in re.split(r"\{[{#].*?[}#]\}", later)]
        pattern = re.compile(r"\s*[^\n]*?\s*".join(pieces))
        # A block that starts or ends with a value has no bounds that could be found.
        is_findable = pieces[0] and pieces[-1] and "{" not in first and not pattern.search(rest)
        if is_findable and len(found := pattern.split(compiled)) == count + 1:
            compiled = first.join(found)
        elif not is_findable or len(found) > 1 or len(pieces) > 1:
            is_unsure = True
    if node["relation_name"] in compiled:
        raise Untranslatable("its query for a first run is not known; `dbt compile --full-refresh` gives it")
    if is_unsure:
        sentence = "Its SQL may still have the filter of `is_incremental()`, unless dbt had `--full-refresh`."
        draft.report.add(Topic.CHECK, label(node), sentence)
    return compiled


def _is_row_key(draft: DraftProject, node: Node, key: list[str]) -> bool:
    """People choose `delete+insert` to replace groups of rows, unless a test says that the key is unique."""
    if node["config"].get("incremental_strategy") != "delete+insert":
        return True
    nodes = draft.manifest.section("nodes")
    tests = [nodes.get(child, {}) for child in draft.manifest.section("child_map").get(node["unique_id"], [])]
    unique = [test.get("column_name") for test in tests if (test.get("test_metadata") or {}).get("name") == "unique"]
    return any(column in unique for column in key)


def _partitions(config: Node) -> list[str]:
    """Gives an expression for each value by which dbt overwrites rows, with `{}` for a row's table."""
    if config.get("incremental_strategy") == "microbatch":
        return [f"date_trunc('{config['batch_size']}', {_name(config['event_time'])})"]
    written = config.get("partition_by") or []
    if not isinstance(written, dict):
        return list(map(_name, [written] if isinstance(written, str) else written))
    if size := written.get("range"):
        return [f"floor(({_name(written['field'])} - {size['start']}) / {size['interval']})"]
    return [f"date_trunc('{written.get('granularity', 'day')}', {_name(written['field'])})"]


def _name(column: str) -> str:
    return "{0}." + (column if column.isidentifier() else quote(column))


def _replace_groups(
    draft: DraftProject, queries: Queries, table: DraftTable, compiled: str, own: str, groups: list[str]
) -> None:
    node = table.node
    translation = queries.translate(node, compiled)
    columns = {name: kind for name, kind in translation.columns.items() if name != "_is_deleted"}
    types = _own_types(draft, table, columns, lambda name: True)
    table.keys["strategy"], table.columns = "replace", {**types}
    listed = ", ".join(name if name.isidentifier() else quote(name) for name in types)
    matches = " and ".join(f"{group.format('fresh')} <=> {group.format('kept')}" for group in groups)
    others = f"left anti join fresh on {matches}"
    # A group that dbt's later runs pass over must not be given again, or it would lose what its source has dropped.
    if not _asks_if_incremental(draft, node):
        query = queries.file_for(node, translation, own)
    elif _has_only_filters(draft, node):
        query = _filtered_query(queries, table, compiled)
    else:
        query = _first_or_later_query(draft, queries, table, compiled, listed)
    if node["config"].get("incremental_strategy") == "microbatch":
        query = _due_batches(draft, table, query, groups[0])
        is_open = f"{groups[0].format('kept')} >= {_first_open_batch(node['config'])}"
        # These two overwrite only the partitions that get rows. The others also empty a batch that gets none.
        is_dynamic = draft.manifest.adapter in ("bigquery", "spark")
        others = f"{others}\n    and {is_open}" if is_dynamic else f"where not {is_open}"
    text = (
        f"with fresh as {_bracketed(query)}\n\nselect {listed} from fresh\nunion all\n"
        "-- These are the stored rows of the groups that the query does not replace.\n"
        f"select {listed}\nfrom {{{{ {table.ref} }}}} as kept\n{others}\n"
    )
    add_logic(draft, table, replace(query, text=text))
    _declare(table, types)
    sentence = (
        "It replaces the groups of rows that its query gives, and keeps the others by reading itself. "
        "`--init` discards those without asking. Rows that only dbt's table still has can't be imported: "
        "add them to the query for one run."
    )
    draft.report.add(Topic.DECIDE, label(node), sentence)


def _first_or_later_query(
    draft: DraftProject, queries: Queries, table: DraftTable, plain: str, listed: str
) -> QueryFile:
    """Gives the query of dbt's first run while the table is empty, and from then on that of a later run."""
    node, cause = table.node, "`is_incremental()` is more than a filter"
    if values := frozen_values(jinja_behind(draft.manifest, node)):
        raise Untranslatable(f"{cause}, and what it selects may depend on {values[0]}")
    if plain == _BATCH.sub(r"\1", node["compiled_code"]):
        raise Untranslatable(
            f"{cause}, and only one of its two queries is known; write it as `if is_incremental()` and `else` "
            "around plain SQL, and compile while its table exists"
        )
    first, later = (
        queries.file_for(node, queries.translate(node, sql), None)
        for sql in (plain, _BATCH.sub(r"\1", node["compiled_code"]))
    )
    stored = f"(select count(*) from {{{{ {table.ref} }}}})"
    text = (
        f"select {listed} from {_bracketed(first)} as first_run\nwhere {stored} = 0\nunion all\n"
        f"select {listed} from {_bracketed(later)} as later_run\nwhere {stored} > 0"
    )
    relations = {**first.translation.relations, **later.translation.relations}
    return replace(first, text=text, translation=replace(first.translation, relations=relations))


def _due_batches(draft: DraftProject, table: DraftTable, query: QueryFile, batch_of: str) -> QueryFile:
    """dbt's first run takes the batches from `begin` until now, and a later one only the last few."""
    config, batch = table.node["config"], batch_of.format("batches")
    size, time = config["batch_size"], _name(config["event_time"])
    begin = f"date_trunc('{size}', timestamp '{config['begin'][:19].replace('T', ' ')}')"
    latest = f"(select max({time.format('kept')}) from {{{{ {table.ref} }}}} as kept)"
    text = (
        f"select * from {_bracketed(query)} as batches\n"
        f"where {batch} between {begin} and current_timestamp()\n"
        f"    and ({batch} >= {_first_open_batch(config)}\n"
        f"        or coalesce({time.format('batches')} > {latest}, true))"
    )
    sentence = (
        "It replaces the batches of its `lookback`, and adds rows that are later than all it has, so a missed run "
        "needs no backfill. Its query reads its parents whole, so a window or an aggregate sees all batches."
    )
    draft.report.add(Topic.DECIDE, label(table.node), sentence)
    return replace(query, text=text)


def _first_open_batch(config: Node) -> str:
    size = config["batch_size"]
    return f"date_trunc('{size}', current_timestamp()) - interval {config.get('lookback', 1)} {size}"


def _bracketed(query: QueryFile) -> str:
    return f"(\n\n{query.text.rstrip().rstrip(';')}\n\n)"


def _append(draft: DraftProject, queries: Queries, table: DraftTable, compiled: str, own: str) -> None:
    node, blocks = table.node, list(_BLOCK.finditer(table.node["raw_code"]))
    plain = queries.translate(node, compiled)
    if not _asks_if_incremental(draft, node):
        table.keys["strategy"] = "append"
        add_logic(draft, table, queries.file_for(node, plain, own))
        draft.report.add(Topic.DIFFERS, label(node), "It appends its query's rows only when a parent has changed.")
        return
    if not _has_only_filters(draft, node):
        raise Untranslatable("it has no `unique_key`, and what `is_incremental()` adds is more than a filter")
    words = set(re.findall(r"\w+", " ".join(block[1] for block in blocks).lower()))
    types = _own_types(draft, table, plain.columns, words.__contains__)
    table.keys["strategy"], table.columns = "append", {**types}
    add_logic(draft, table, _filtered_query(queries, table, compiled))
    _declare(table, types)


def _asks_if_incremental(draft: DraftProject, node: Node) -> bool:
    return "is_incremental" in jinja_behind(draft.manifest, node)


def _has_only_filters(draft: DraftProject, node: Node) -> bool:
    blocks = _BLOCK.findall(node["raw_code"])
    are_filters = all(_FILTER.fullmatch(later) and not first for later, first in blocks)
    return bool(blocks) and are_filters and not _asks_outside_blocks(draft, node)


def _asks_outside_blocks(draft: DraftProject, node: Node) -> bool:
    return _asks_if_incremental(draft, node | {"raw_code": _BLOCK.sub("", node["raw_code"])})


def _filtered_query(queries: Queries, table: DraftTable, plain: str) -> QueryFile:
    """The filters must let all rows through while the table is empty, as dbt's first run has none."""
    node = table.node
    translation = queries.translate(node, _with_filters(queries, table, plain))
    return queries.file_for(node, translation, _BLOCK.sub(_open_filter, node["raw_code"]), table)


def _open_filter(block: re.Match[str]) -> str:
    comments, keyword, condition = _FILTER.fullmatch(block[1]).groups()  # type: ignore[union-attr]
    is_empty = "(select count(*) from {{ this }}) = 0"
    return f"{comments.lstrip()}{keyword} (\n    {is_empty}\n    or {condition.strip()}\n)"


def _with_filters(queries: Queries, table: DraftTable, plain: str) -> str:
    """Puts each filter into dbt's compiled SQL, behind the words that come before it in the model's text."""
    node = table.node
    for block in _BLOCK.finditer(node["raw_code"]):
        before, after = node["raw_code"][: block.start()], node["raw_code"][block.end() :]
        try:
            added = queries.own_texts.adapt(node, _open_filter(block), table)[1].text
        except NotRenderable:
            raise Untranslatable("its filter for `is_incremental()` needs dbt's own macros") from None
        tail, head = re.split(r"[}%#]\}", before)[-1].split(), re.split(r"\{[{%#]", after)[0].split()
        pattern = r"\s*".join(map(re.escape, tail)) + r"()\s*" + r"\s*".join(map(re.escape, head))
        places = [len(plain)] if not after.strip() else [found.start(1) for found in re.finditer(pattern, plain)]
        if len(places) != 1:
            raise Untranslatable("the place of its filter in the compiled SQL is not clear")
        added = added.replace(table.fqn, node["relation_name"])
        plain = f"{plain[: places[0]]}\n{added}\n{plain[places[0] :]}"
    return plain


def _own_types(
    draft: DraftProject, table: DraftTable, seen: dict[str, str | None], is_read: Callable[[str], bool]
) -> dict[str, str]:
    """Logic can read its own table in a first run only if the columns are declared."""
    columns = draft.manifest.stored_columns(table.node) or seen
    names = [name for name in columns if is_read(name)] or list(columns)[:1]
    types = {name: kind for name in names if (kind := declarable(columns[name]))}
    if OTHERS in columns or len(types) < len(names):
        raise Untranslatable(
            "it must read itself, and its columns' types are not known; `dbt docs generate` finds them"
        )
    return types


def _declare(table: DraftTable, types: dict[str, str]) -> None:
    table.reads_itself = True
    for name, kind in types.items():
        table.declare_column(name, type=kind)
