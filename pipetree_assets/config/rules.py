"""Rules that tie a table's keys to each other and to its system."""

import re
from collections.abc import Callable, Iterator

from pipetree_assets.config.by_name import spellings
from pipetree_assets.config.durations import parse_duration
from pipetree_assets.config.model import AUDIT_COLUMNS, Strategy, Table
from pipetree_assets.config.pipeline import System
from pipetree_assets.config.source_types import SOURCE_TYPES

Faults = Iterator[tuple[tuple[str | int, ...], str]]

KEYED = (Strategy.SCD1, Strategy.SCD2)
_BY_EVENTS = ("sequence", "dated")
_BUILT_IN_CHECKS = ("snapshot_guard", "schema_policy", "freshness")
_CHECK_KINDS = ("expect", "unique", "min_rows", "references", "sql")
VIEW_KEYS = {
    *("strategy", "logic", "table_schema", "depends_on", "tags", "description", "owners"),
    *("checks", "columns", "publish_to"),
}


def _origin(table: Table, system: System | None) -> Faults:
    if table.source and table.logic:
        yield ("logic",), "a table has `source` or `logic`, not both"
    if not table.source and not table.logic:
        yield (), "a view needs `logic`" if table.is_view else "a table needs either `source` or `logic`"
    if table.engine == "spark" and not table.logic:
        yield ("engine",), "`spark` is for tables with `logic`"


def _keys(table: Table, system: System | None) -> Faults:
    if not table.business_key and (table.strategy in KEYED or table.unknown_member):
        needer = table.strategy if table.strategy in KEYED else "`unknown_member`"
        yield ("business_key",), f"{needer} needs a `business_key`"
    if table.surrogate_key and table.strategy not in KEYED:
        yield ("surrogate_key",), f"only scd1 and scd2 have a surrogate key, not {table.strategy}"


def _columns(table: Table, system: System | None) -> Faults:
    key = spellings(table.business_key)
    surrogate = [table.surrogate_key] if table.surrogate_key else []
    for path, names in [
        (("business_key",), table.business_key),
        (("surrogate_key",), surrogate),
        (("partition_by",), [table.partition_by] if table.partition_by else []),
        (("merge", "sequence_by"), table.merge.sequence_by if table.strategy in KEYED else []),
    ]:
        for name in names:
            if name.lower() in AUDIT_COLUMNS:
                yield path, f"`{name}` is an audit column, which no batch keeps. Use another name"
    for name in surrogate:
        if name in key or name in spellings(table.merge.sequence_by):
            yield ("surrogate_key",), f"`{name}` is a key or sequence column. Give the surrogate key a new name"
    for name in table.merge.ignore_columns if table.strategy in KEYED else []:
        if name in key:
            yield ("merge", "ignore_columns"), f"`{name}` is a key column, so it can't be ignored"


def _declared_columns(table: Table, system: System | None) -> Faults:
    needed = [*table.business_key, *table.merge.sequence_by, table.partition_by or "", table.surrogate_key or ""]
    names = [name.lower() for name in table.columns]
    names += [column.renamed_from.lower() for column in table.columns.values() if column.renamed_from]
    for name, column in table.columns.items():
        path, former = ("columns", name), (column.renamed_from or "").lower()
        if repeated := next((spelling for spelling in (former, name.lower()) if names.count(spelling) > 1), None):
            advice = "Rename in two runs, through another name"
            yield path, f"`{repeated}` stands twice as a name or a former name, letter case aside. {advice}"
        if former in AUDIT_COLUMNS or (name.lower() in AUDIT_COLUMNS and column.model_fields_set - {"description"}):
            yield path, "an audit column takes only a `description`"
        if column.type and name.lower() == (table.surrogate_key or "").lower():
            yield (*path, "type"), "a surrogate key is always a bigint"
        if column.drop and name in spellings(needed):
            yield (*path, "drop"), f"`{name}` is a key, sequence or partition column, so it can't be dropped"
        if column.drop and name in spellings(table.cluster_by):
            yield (*path, "drop"), f"`{name}` is in `cluster_by`. Take it out there to drop it"
        if former and former in spellings([*needed, *table.merge.ignore_columns, *table.cluster_by]):
            yield (
                (*path, "renamed_from"),
                f"the table's other keys still say `{column.renamed_from}`. Write `{name}` there",
            )


def _merge(table: Table, system: System | None) -> Faults:
    merge = table.merge
    if table.strategy not in KEYED:
        if merge.model_fields_set:
            yield ("merge",), f"is for scd1 and scd2, not {table.strategy}. Take it out, or change the `strategy`"
        return
    if merge.delete_mode == "hard" and table.strategy is Strategy.SCD2:
        yield ("merge", "delete_mode"), "`hard` would erase the history that scd2 keeps. Use `soft` or `ignore`"
    for key in ("snapshot_max_missing_ratio", "snapshot_allow_empty"):
        if key in merge.model_fields_set and not (
            table.is_guarded or (system and system.source_type.compares_keys_in_full_run)
        ):
            yield ("merge", key), "needs `snapshot: true`, or `source.incremental.deletes`"
    if merge.history == "sequence" and not merge.sequence_by:
        yield ("merge", "history"), "`history: sequence` needs `sequence_by`"
    if merge.history == "sequence" and merge.snapshot:
        yield ("merge", "history"), "`history: sequence` is for change feeds, so it excludes `snapshot`"
    if merge.valid_from and (merge.history != "sequence" or table.strategy is not Strategy.SCD2):
        yield ("merge", "valid_from"), "needs scd2 and `history: sequence`"
    if merge.starts_at_beginning and table.strategy is not Strategy.SCD2:
        yield ("merge", "first_version"), f"only scd2 keeps versions, not {table.strategy}"
    if "on_tie" in merge.model_fields_set and merge.history != "sequence":
        yield ("merge", "on_tie"), "needs `history: sequence`. In the order of arrival the later run always wins"
    if "on_null_sequence" in merge.model_fields_set and (merge.history != "arrival" or not merge.sequence_by):
        yield ("merge", "on_null_sequence"), "needs `sequence_by` and `history: arrival`"


def _source(table: Table, system: System | None) -> Faults:
    if table.source and table.source.incremental:
        path = ("source", "incremental")
        if system and not system.source_type.is_incremental:
            *others, last = (name for name, kind in SOURCE_TYPES.items() if kind.is_incremental)
            yield path, f"is for {', '.join(others)} and {last} systems, and `{system.name}` is {system.type}"
        if table.strategy is Strategy.REPLACE:
            yield path, "is for scd1, scd2 and append, not replace"
        if table.strategy is Strategy.APPEND and table.declared(table.name_for(table.source.incremental.column)).drop:
            yield (*path, "column"), "an `append` table knows by this column which rows it has, so it can't drop it"
        if table.compares_keys:
            yield from (((*path, "deletes"), cause) for cause in _why_keys_cannot_be_compared(table, system))
        if table.merge.snapshot:
            yield path, "reads only changed rows, so it excludes `snapshot`, which would delete all others"
    if system and system.delivers_once and table.merge.snapshot:
        yield ("merge", "snapshot"), f"`{system.name}` delivers only new files, so a batch is no snapshot"


def _why_keys_cannot_be_compared(table: Table, system: System | None) -> Iterator[str]:
    if system and not system.source_type.lists_keys:
        able = " and ".join(name for name, kind in SOURCE_TYPES.items() if kind.lists_keys)
        yield f"is for {able} systems, and `{system.name}` is {system.type}"
    if table.strategy not in KEYED:
        yield f"is for scd1 and scd2, not {table.strategy}"
    if table.merge.history != "arrival":
        yield f"can't tell when a key was deleted, which `history: {table.merge.history}` needs to know"
    if table.merge.delete_mode == "ignore":
        yield "finds deletes, which `delete_mode: ignore` then leaves out. Take one of them away"


def _capture(table: Table, system: System | None) -> Faults:
    merge, path = table.merge, ("source", "capture")
    if merge.history == "log" and not (table.captures_log and table.strategy.keeps_versions):
        yield ("merge", "history"), "`history: log` needs scd2 and `source.capture: log`"
    if not (table.source and table.captures_log):
        return
    url = system.options.get("url") if system else None
    if system and (system.type != "sql" or (isinstance(url, str) and re.match(r"(?!postgres)[\w+]+://", url))):
        yield path, f"is for a sql system with a PostgreSQL `url`, which `{system.name}` is not"
    if table.strategy is Strategy.REPLACE:
        yield path, "is for scd1, scd2 and append. For the source's rows as they are, use scd1 with `delete_mode: hard`"
    if table.strategy is Strategy.APPEND and not table.business_key:
        yield ("business_key",), "`capture: log` needs a `business_key`, by which the log names each row"
    if table.source.incremental:
        yield ("source", "incremental"), "`capture: log` reads only changes by itself. Take one of them out"
    needless = {"snapshot": merge.snapshot, "sequence_by": merge.sequence_by, "history": merge.history in _BY_EVENTS}
    for key in (key for key, is_set in needless.items() if is_set):
        yield ("merge", key), "is not for `capture: log`, which has all changes and deletes in their order. Take it out"


def _dated(table: Table, system: System | None) -> Faults:
    merge, path = table.merge, ("merge", "history")
    if table.strategy not in KEYED:
        return
    if not merge.is_dated:
        if merge.skip_days:
            yield ("merge", "skip_days"), "needs `history: dated`"
    elif table.logic:
        yield path, "`history: dated` takes each day from a file's path, so it needs a `source`, not `logic`"
    elif system and system.type not in ("csv", "excel", "json", "parquet"):
        yield path, f"`history: dated` needs a csv, excel, json or parquet system, and `{system.name}` is {system.type}"
    else:
        if not merge.snapshot:
            yield path, "`history: dated` needs `snapshot: true`. For files of changes, use `history: sequence`"
        # A path from a secret or a variable is judged when it is listed.
        written, name = system and system.options.get("path"), table.source.object if table.source else ""
        if system and isinstance(written, str) and "{date}" not in written.replace("{object}", name):
            yield path, f"`history: dated` needs `{{date}}` in the `path` of `{system.name}`"
        if system and system.options.get("pick") == "latest":
            yield path, f"`history: dated` reads every day's extract, so `{system.name}` can't have `pick: latest`"


def _partitions(table: Table, system: System | None) -> Faults:
    if not table.partition_by:
        for key in ("partition_expr", "lookback_days", "ignore_changes", "files_replace_days"):
            if getattr(table, key):
                yield (key,), "needs `partition_by`"
        return
    if table.strategy is not Strategy.REPLACE:
        yield ("partition_by",), f"only `replace` tables are partitioned, not {table.strategy}"
    if table.unknown_member:
        yield ("unknown_member",), "a partitioned table can't have an unknown member"
    if table.lookback_days and table.source:
        yield ("lookback_days",), "is for tables with `logic`"
    if table.files_replace_days and table.logic:
        yield ("files_replace_days",), "is for tables with a `source`"


def _refresh(table: Table, system: System | None) -> Faults:
    if table.source:
        if table.refresh == "full":
            yield ("refresh",), "is for tables with `logic`"
        if table.incremental:
            yield ("incremental",), "is for tables with `logic`. To read a source's changes, put it under `source`"
    elif table.incremental:
        lost = "`incremental` shows the logic only changed rows, so"
        if table.strategy is Strategy.REPLACE:
            advice = "Use append, scd1 or scd2; or leave it out, since SQL refreshes in part by itself"
            yield ("incremental",), f"{lost} `replace` would lose all others. {advice}"
        if table.merge.snapshot:
            yield ("incremental",), f"{lost} `snapshot` would delete all others. Select `_is_deleted` instead"
        if table.refresh == "full":
            yield ("refresh",), "`full` and `incremental` exclude each other. Leave out one of them"


def _checks(table: Table, system: System | None) -> Faults:
    seen = set()
    for index, check in enumerate(table.checks):
        if check.name.lower() in _BUILT_IN_CHECKS:
            yield ("checks", index, "name"), f"`{check.name}` is the name of a built-in check. Use another"
        if check.name.lower() in seen:
            yield ("checks", index, "name"), f"another check of this table is named `{check.name}`"
        seen.add(check.name.lower())
        if sum(getattr(check, kind) is not None for kind in _CHECK_KINDS) != 1:
            yield ("checks", index), f"a check has exactly one of {', '.join(_CHECK_KINDS)}"
        if check.min_rows is not None and check.on_fail == "drop":
            yield ("checks", index, "on_fail"), "`min_rows` judges the whole batch, so it can't `drop`"
        if check.judges_table and check.on_fail == "drop":
            yield ("checks", index, "on_fail"), "this check judges stored rows too, so it can't `drop`"
        if "scope" in check.model_fields_set and not check.unique:
            yield ("checks", index, "scope"), "is for `unique`. To judge the table by another rule, use `sql`"


def _freshness(table: Table, system: System | None) -> Faults:
    if (rule := table.freshness) is None:
        return
    if not (rule.warn_after or rule.fail_after):
        yield ("freshness",), "needs `warn_after`, `fail_after` or both"
    if rule.warn_after and rule.fail_after and parse_duration(rule.warn_after) > parse_duration(rule.fail_after):
        yield ("freshness", "warn_after"), "is longer than `fail_after`, so it would never warn"


def _view(table: Table, system: System | None) -> Faults:
    for index, check in enumerate(table.checks):
        if check.on_fail == "drop":
            cause = "a view stores nothing, so it has no quarantine. Filter in its query, or use `fail` or `warn`"
            yield ("checks", index, "on_fail"), cause
    for name, column in table.columns.items():
        if column.renamed_from:
            yield ("columns", name, "renamed_from"), "a view's column has no past to keep. Rename it in the query"
        if column.drop:
            yield ("columns", name, "drop"), "a view has the columns of its query. Leave this one out there"


def idle_checks(table: Table) -> Faults:
    """Checks that can't fail, such as those of a key, which is judged before them."""
    key = {name.lower() for name in table.business_key} if table.strategy in KEYED else set()
    event = key | {name.lower() for name in table.merge.sequence_by if table.merge.history == "sequence"}
    for index, check in enumerate(table.checks):
        unique = event if check.scope == "batch" or check.on_fail == "drop" else key
        not_null = re.fullmatch(r"`?([^`]+?)`?\s+is\s+not\s+null", (check.expect or "").strip().lower())
        if key and unique <= {name.lower() for name in check.unique or []}:
            cause = "the merge keeps one row per key"
            if table.merge.on_duplicate != "fail":
                cause += ". To fail on a repeated key, take out `merge.on_duplicate: pick`"
        elif not_null and key == {not_null[1]}:
            cause = "rows without a key go to quarantine before checks run"
        elif check.min_rows == 0:
            cause = "every batch has at least 0 rows"
        else:
            continue
        yield ("checks", index), f"`{check.name}` can't fail: {cause}"


# Each rule, with the keys that must be valid for its verdict to mean anything.
Rules = list[tuple[Callable[[Table, System | None], Faults], set[str]]]
VIEW_RULES: Rules = [(_view, set()), (_origin, {"source", "logic"}), (_declared_columns, set()), (_checks, set())]
RULES: Rules = [
    (_origin, {"source", "logic"}),
    (_keys, {"strategy", "business_key"}),
    (_columns, set()),
    (_declared_columns, set()),
    (_merge, {"strategy"}),
    (_source, {"strategy"}),
    (_capture, {"strategy", "source", "business_key"}),
    (_dated, {"strategy", "source", "logic"}),
    (_partitions, {"strategy", "partition_by"}),
    (_refresh, {"strategy"}),
    (_checks, set()),
    (_freshness, set()),
]
