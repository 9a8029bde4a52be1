"""Makes an scd2 table of each snapshot, and says how to import the history that dbt's tables hold."""

import posixpath
import re

from pipetree_assets.commands.converting.draft import DraftProject, DraftTable
from pipetree_assets.commands.converting.manifest import Node, label
from pipetree_assets.commands.converting.models import add_logic
from pipetree_assets.commands.converting.queries import Queries
from pipetree_assets.commands.converting.report import Topic
from pipetree_assets.commands.converting.sql.inference import OTHERS
from pipetree_assets.commands.converting.sql.translation import Untranslatable
from pipetree_assets.config.column_names import safe_name
from pipetree_assets.graph.sql import quote

_COLUMN = re.compile(r"""\s*(?:(\w+)|"([^"]+)"|`([^`]+)`)\s*""")
_META_COLUMNS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted")


def convert_snapshot(draft: DraftProject, queries: Queries, table: DraftTable) -> None:
    node, config = table.node, table.node["config"]
    if config["strategy"] not in ("timestamp", "check"):
        raise Untranslatable(f"it has the custom snapshot strategy `{config['strategy']}`")
    translation, key = queries.translate(node, node["compiled_code"]), key_columns(node)
    merge = _merge(draft, node, key, {**translation.columns, **draft.manifest.stored_columns(node)})
    table.keys |= {"strategy": "scd2", "business_key": key, **({"merge": merge} if merge else {})}
    add_logic(draft, table, queries.file_for(node, translation, node["raw_code"]))
    open_end = re.search(r"\d{4}-\d\d-\d\d", config.get("dbt_valid_to_current") or "")
    add_import(draft, table, f" --open-end {open_end[0]}" if open_end else "")
    if (view := draft.read_as[node["unique_id"]]) is not table:
        _add_versions_view(draft, queries, table, view)
    draft.report.counts["Snapshots"] += 1


def key_columns(node: Node) -> list[str]:
    """A key such as `a || '-' || b` stands for its columns."""
    written = node["config"].get("unique_key") or []
    columns: list[str] = []
    for part in [written] if isinstance(written, str) else written:
        pieces = re.split(r"\|\||,", re.sub(r"(?i)'[^']*'|::\w+|^\s*concat(_ws)?\(|\)\s*$", "", part))
        for piece in filter(str.strip, pieces):
            if (name := _column(piece)) is None:
                raise Untranslatable("its `unique_key` is an expression; select it as a column, and name that")
            columns.append(name)
    return list(dict.fromkeys(columns))


def _column(text: str) -> str | None:
    found = _COLUMN.fullmatch(text)
    return found and safe_name(found[1] or found[2] or found[3])


def _merge(draft: DraftProject, node: Node, key: list[str], columns: dict[str, str | None]) -> dict[str, object]:
    config, merge = node["config"], dict[str, object]()

    def differs(sentence: str) -> None:
        draft.report.add(Topic.DIFFERS, label(node), sentence)

    deletes = config.get("hard_deletes") or ("invalidate" if config.get("invalidate_hard_deletes") else "ignore")
    differs(
        "A key has one current row. dbt stores all rows of a key that repeats, and `import` refuses such a history."
    )
    if deletes != "ignore":
        merge["snapshot"] = True
        differs("A key that has gone closes its version. A run that misses over half of the keys stops and asks.")
    if deletes == "new_record":
        differs("A delete adds no row: `_is_deleted` marks the version that it closed.")
    if config["strategy"] == "timestamp":
        if (updated_at := _column(config["updated_at"])) is None:
            raise Untranslatable("its `updated_at` is an expression; select it as a column, and name that")
        merge |= {"sequence_by": [updated_at]} | ({"history": "sequence"} if deletes == "ignore" else {})
        if deletes == "ignore":
            differs(f"A changed value opens a version, and a later `{updated_at}` alone does not.")
    elif isinstance(tracked := config.get("check_cols"), list):
        if OTHERS in columns and not draft.manifest.stored_columns(node):
            raise Untranslatable("the columns beside its `check_cols` are not known; `dbt docs generate` finds them")
        kept = {*(name.lower() for name in (*key, *tracked)), *_meta_names(node).values(), OTHERS, "_is_deleted"}
        if ignored := [name for name in columns if name not in kept]:
            merge["ignore_columns"] = ignored
            differs("The current version takes new values of the columns beside `check_cols`, where dbt kept the old.")
    if config.get("updated_at") and "history" not in merge:
        differs("New versions are dated by the run that finds them, not by `updated_at`.")
    return merge


def _meta_names(node: Node) -> dict[str, str]:
    renamed = node["config"].get("snapshot_meta_column_names") or {}
    return {name: (renamed.get(name) or name).lower() for name in _META_COLUMNS}


def _add_versions_view(draft: DraftProject, queries: Queries, table: DraftTable, view: DraftTable) -> None:
    """Models and tests read a snapshot through a view that has dbt's columns."""
    node, names = table.node, _meta_names(table.node)
    is_timed = "history" in table.keys.get("merge", {})
    time = "cast({} as timestamp)" if is_timed else "to_timestamp(lpad({}, 15, '0'), 'yyMMddHHmmssSSS')"
    start, end = time.format("_valid_from"), time.format("_valid_to")
    if open_end := node["config"].get("dbt_valid_to_current"):
        end = f"coalesce({end}, {queries.translate(node, f'select {open_end}').expression()})"
    key = ", ".join(name if name.isidentifier() else quote(name) for name in table.keys["business_key"])
    added = {
        "dbt_scd_id": f"md5(concat_ws('|', {key}, {start}))",
        "dbt_updated_at": start,
        "dbt_valid_from": start,
        "dbt_valid_to": end,
    }
    if node["config"].get("hard_deletes") == "new_record":
        added["dbt_is_deleted"] = "'False'"
    items = ["* except (_is_deleted, _is_current, _valid_from, _valid_to)"]
    items += [f"{value} as {names[name]}" for name, value in added.items()]
    text = "select\n    " + ",\n    ".join(items) + f"\nfrom {{{{ {table.ref} }}}}\n"
    file = draft.add_file(posixpath.join(posixpath.dirname(draft.place_of(node)), f"{view.name}.sql"), text)
    view.keys = {"description": f"All versions of {table.name}, with dbt's columns", "logic": view.path_to(file)}
    view.keys["strategy"], view.parents = "view", [table]
    view.columns = table.columns | {
        names[name]: "string" if name.endswith(("id", "deleted")) else "timestamp" for name in added
    }
    sentence = f"Its readers get the view `{view.name}`. `{names['dbt_scd_id']}` may have other values there."
    draft.report.add(Topic.DIFFERS, label(node), sentence)


def add_import(draft: DraftProject, table: DraftTable, options: str = "") -> None:
    node, file = table.node, f"{table.short_name}.parquet"
    what = "its history" if node["resource_type"] == "snapshot" else "any rows that its sources no longer have"
    # The import knows a snapshot's columns by dbt's usual names.
    renames = ", ".join(f"{own} AS {usual}" for usual, own in _meta_names(node).items() if own != usual)
    relation = node["relation_name"].replace("`", "")
    if draft.manifest.adapter == "duckdb":
        rows = f"(SELECT * RENAME ({renames}) FROM {relation})" if renames else relation
        export = f"In DuckDB, run `COPY {rows} TO '{file}'`"
    else:
        export = f"Export `{relation}` to Parquet" + f", with `{renames}`" * bool(renames)
    command = f"pipetree import {table.fqn} --from {file}{options}"
    draft.report.add(Topic.HISTORY, label(node), f"dbt's table has {what}. {export}, then\n`{command}`")
