from datetime import date

import pyarrow as pa
import pytest

from pipetree_assets.errors import TransientError, WarehouseError
from pipetree_assets.table.log.delta_log import DeltaLog
from tests.support.merge_cases import Case, Load, columns, keyed

POSITIVE = {"name": "positive", "expect": "v > 0"}
ONCE = {"name": "once", "unique": ["V"]}
ENOUGH = {"name": "enough", "min_rows": 3}
KNOWN = {"name": "known", "references": {"table": "lake.clients", "columns": {"v": "K"}}}
AMOUNTS = columns("k v", (1, 5), (2, -5), (3, None))
SHOWN = "such as (k=2, v=-5), (k=3, v=NULL)"


def checked(on_fail, *checks, strategy="append", merge=None):
    return keyed(strategy, merge=merge, checks=[check | {"on_fail": on_fail} for check in checks])


CASES = {
    "expect_fails": Case(
        checked("fail", POSITIVE),
        Load(AMOUNTS, fails=("CheckError", "positive", f"2 row(s) fail, {SHOWN}"), quarantine=[]),
    ),
    "expect_names_no_column": Case(
        checked("warn", {"name": "typo", "expect": "amont > 0"}),
        Load({"k": [1], "amount": [1]}, fails=("BatchError", "check typo", "`amount`")),
    ),
    "expect_breaks_on_a_value": Case(
        checked("warn", {"name": "fine", "expect": "k > 0"}, {"name": "number", "expect": "cast(v as int) > 0"}),
        Load({"k": [1, 2], "v": ["1", "x"]}, fails=("BatchError", "check number does not work on a row", "'x'")),
    ),
    "expect_warns": Case(
        checked("warn", POSITIVE),
        Load(
            AMOUNTS,
            [(1, 5), (2, -5), (3, None)],
            reports={"notes": [f"check positive: 2 row(s) fail, {SHOWN}"]},
            quarantine=[],
        ),
    ),
    "expect_drops": Case(
        checked("drop", POSITIVE, strategy="replace"),
        Load(
            AMOUNTS,
            [(1, 5)],
            reports={"rows_inserted": 1, "notes": [f"check positive: 2 row(s) quarantined, {SHOWN}"]},
            quarantine=[(2, -5, "positive"), (3, None, "positive")],
        ),
    ),
    "a_failing_check_quarantines_nothing": Case(
        keyed("append", checks=[POSITIVE | {"on_fail": "drop"}, ENOUGH | {"min_rows": 4}]),
        Load(AMOUNTS, fails=("CheckError", "enough", "3 row(s), and at least 4"), quarantine=[]),
    ),
    "min_rows_counts_prepared_data_rows": Case(
        checked("warn", ENOUGH, POSITIVE, strategy="scd1", merge={"delete_when": "v = 0"}),
        Load({"k": [1, 2, 3], "v": [1, 1, 1]}, reports={"notes": []}),
        Load(
            {"k": [1, 2, 2, 3], "v": [1, 2, 2, 0]},
            reports={"notes": ["1 duplicate row(s) dropped", "check enough: 2 row(s), and at least 3 are needed"]},
        ),
    ),
    "unique_fails": Case(
        checked("fail", ONCE | {"scope": "batch"}),
        Load({"k": [1, 2, 3], "v": [[1], [1], []]}, fails=("CheckError", "2 row(s)")),
    ),
    "unique_judges_a_table_that_appends": Case(
        checked("fail", ONCE),
        Load({"k": [1], "v": [7]}),
        Load({"k": [2], "v": [7]}, fails=("CheckError", "1 value(s) repeat in the table", "V=7")),
        Load({"k": [2], "v": [7]}, [(1, 7), (2, 7)], declares={"checks": [ONCE | {"scope": "batch"}]}),
    ),
    "unique_judges_a_table_that_merges": Case(
        checked("fail", ONCE, strategy="scd2", merge={"history": "sequence", "sequence_by": ["n"]}),
        Load(columns("k v n", (1, 7, 1), (1, 7, 2), (1, 8, 3))),
        Load(columns("k v n", (2, 7, 4))),
        Load(columns("k v n", (3, 8, 5)), fails=("CheckError", "repeat in the table", "V=8")),
    ),
    "unique_judges_all_days": Case(
        {"strategy": "replace", "partition_by": "day", "checks": [ONCE]},
        Load({"day": ["2026-03-01"], "v": [7]}),
        Load({"day": ["2026-03-02"], "v": [7]}, fails=("CheckError", "repeat in the table")),
    ),
    "rows_without_a_key_are_quarantined": Case(
        checked("drop", POSITIVE, strategy="scd1"),
        Load(
            {"k": [1, None, 3], "v": [1, 2, -3]},
            [(1, 1)],
            reports={"null_keys_dropped": 1},
            quarantine=[(None, 2, "null_key"), (3, -3, "positive")],
        ),
    ),
    "rows_without_a_key_are_quarantined_without_checks": Case(
        keyed("scd2"),
        Load({"k": [1, None], "v": [1, 2]}, [(1, 1)], quarantine=[(None, 2, "null_key")]),
    ),
    "a_row_that_fails_two_checks": Case(
        checked("drop", POSITIVE, ONCE),
        Load(
            {"k": [1, 2, 3, 4, 5], "v": [5, 7, 7, None, None]},
            [(1, 5)],
            quarantine=[(2, 7, "once"), (3, 7, "once"), (4, None, "positive,once"), (5, None, "positive,once")],
        ),
    ),
    # Key 2 is deleted, and key 1 has a closed version, by the second run.
    "clients": Case(
        keyed("scd2", merge={"snapshot": True}, unknown_member=True),
        Load({"k": [1, 2], "v": ["a", "a"]}),
        Load({"k": [1], "v": ["b"]}),
    ),
    "references_drops": Case(
        checked("drop", KNOWN),
        Load({"k": [1], "v": [2]}, [(1, 2)], quarantine=[]),
        Load(
            {"k": [2, 3, 4, 5, 6], "v": [1, 2, 9, None, -1]},
            [(1, 2), (2, 1), (5, None), (6, -1)],
            quarantine=[(3, 2, "known"), (4, 9, "known")],
        ),
    ),
    "references_across_types": Case(
        checked("fail", KNOWN),
        Load({"k": [1, 2, 3], "v": ["1", "01", "x"]}, fails=("CheckError", "2 row(s)", "v=01", "v=x")),
        Load({"k": [1], "v": [date(2026, 3, 1)]}, fails=("BatchError", "check known", "date", "bigint")),
        Load({"k": [1], "v": pa.nulls(1)}, [(1, None)]),
    ),
    "conditions_with_lambdas": Case(
        checked(
            "drop",
            {"name": "all_positive", "expect": "forall(v, x -> x > 0)"},
            {"name": "listed", "references": {"table": "lake.lists", "columns": {"v": "v"}}},
            strategy="scd1",
            merge={"delete_when": "exists(v, x -> x = 0)"},
        ),
        Load(
            {"k": [1, 2, 3, 4], "v": [[1], [1, -1], [0], [2]]},
            [(1, [1])],
            quarantine=[(2, [1, -1], "all_positive,listed"), (4, [2], "listed")],
        ),
    ),
    "lists": Case(keyed("replace"), Load({"k": [1], "v": [[1]]})),
    "unknown_column": Case(checked("warn", ONCE), Load({"k": [1]}, fails=("BatchError", "check once", "`V`"))),
    "no_condition": Case(
        checked("warn", POSITIVE | {"expect": "v + 1"}),
        Load(AMOUNTS, fails=("BatchError", "positive", "true or false")),
    ),
    "quarantined_event_is_not_remembered": Case(
        checked("drop", POSITIVE, strategy="scd1", merge={"history": "sequence", "sequence_by": ["n"]}),
        Load(columns("k v n", (1, -5, 9)), []),
        Load(columns("k v n", (1, 5, 1)), [(1, 5, 1)]),
    ),
    "quarantine_takes_any_type": Case(
        keyed("replace", checks=[{"name": "never", "expect": "k < 0", "on_fail": "drop"}]),
        Load({"k": [1], "a": [1], "b": [[1]], "c": [b"\xff"]}),
        Load(
            {"k": [2], "a": ["x"], "b": [True], "c": [{"d": 1}], "_check": ["old"]},
            quarantine=[(1, "1", "[1]", "FF", "never", None), (2, "x", "true", '{"d":1}', "old", "never")],
        ),
    ),
}
for strategy in ("scd1", "scd2"):
    CASES[f"quarantined_key_is_present_{strategy}"] = Case(
        checked("drop", POSITIVE, strategy=strategy, merge={"snapshot": True, "snapshot_max_missing_ratio": 0}),
        Load(columns("k v", (1, 5), (2, 5))),
        Load(
            columns("k v", (1, 5), (2, -5)),
            [(1, 5, False), (2, 5, False)],
            commits=False,
            quarantine=[(2, -5, "positive")],
        ),
        Load(columns("k v", (2, -5), (1, 5)), commits=False, quarantine=[(2, -5, "positive")]),
        shows="k v _is_deleted",
    )


@pytest.mark.parametrize("name", CASES)
def test_case(faults, name):
    assert name not in faults, faults[name]


def test_retries_and_a_later_run_add_no_second_copy_to_quarantine(project, monkeypatch):
    project.tables(sales=checked("drop", POSITIVE))
    project.write("data/sales.parquet", pa.table(AMOUNTS))
    errors, commit = [TransientError("timed out"), WarehouseError("disk full")], DeltaLog.commit

    def failing_commit(log, *arguments):
        if log.location.name == "sales" and errors:
            raise errors.pop(0)
        return commit(log, *arguments)

    monkeypatch.setattr(DeltaLog, "commit", failing_commit)

    first = project.run()
    assert (first.results["lake.sales"].attempts, project.exists("lake.sales")) == (2, False)
    project.build()

    assert project.rows("lake.sales", "k") == [(1,)]
    assert project.rows("lake.sales__quarantine", "k", "_execution_id") == [
        (2, first.execution_id),
        (3, first.execution_id),
    ]


def test_a_condition_that_varies_is_evaluated_once(project):
    project.tables(sales=checked("drop", {"name": "lucky", "expect": "uuid() < '8'"}))
    project.write("data/sales.parquet", pa.table({"k": range(2000)}))

    project.build()

    assert sorted(project.rows("lake.sales", "k") + project.rows("lake.sales__quarantine", "k")) == [
        (k,) for k in range(2000)
    ]
