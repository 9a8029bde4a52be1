"""What the tests on Apache Spark have the embedded engine do, in another process."""

import os
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

from tests.support import mixed
from tests.support.equal_tables import copy_retail, second_day


def build_retail(project):
    copy_retail(project).build()
    second_day(project)
    return project.build()


def build_rounds(project, numbers):
    mixed.set_up(project)
    for number in numbers:
        mixed.deliver(project, number)
        project.build()


def rebuild_without_a_change(project, names):
    """Computes the tables again, and finds that they hold the result already."""
    for fqn, result in project.build(select=names, run_options={"run_mode": "full"}).items():
        assert result.attempts == int(fqn in names), fqn
        assert not result.up_to_date and result.rows_written == 0, fqn
        # A day that logic has computed remembers its engine, which takes a commit.
        assert (result.version_after != result.version_before) == (fqn == "lake.rolling"), fqn


# Each list is in order, and neighbours are hard to tell apart in statistics.
ORDERED = {
    "n": pa.array([-(2**63), 2**53, 2**53 + 1, 2**63 - 1]),
    "a b.c": pa.array(["", "z" * 40, "\uffff", "\U0001f600"]),
    "day": pa.array([date(1, 1, 1), date(1582, 10, 10), date(1969, 12, 31), date(9999, 12, 31)]),
    "at": pa.array(
        [
            datetime(1, 1, 1, tzinfo=UTC),
            datetime(1969, 12, 31, 23, 59, 59, 999_500, UTC),
            datetime(2026, 3, 1, 0, 0, 0, 1, UTC),
            datetime(9999, 12, 31, 23, 59, 59, 999_999, UTC),
        ]
    ),
    "real": pa.array([float("-inf"), 0.0, 1.5, float("nan")]),
    "money": pa.array([Decimal(f"{10**27}.0{n}") for n in range(4)]),
}


def make_every_kind_of_commit(project):
    """`sorted` gets a file for each row of `ORDERED`; `changing` gets a commit of each kind."""
    by_day = {"strategy": "replace", "partition_by": "day"}
    keyed = {"strategy": "scd2", "business_key": ["id"], "surrogate_key": "sk"}
    day, other = date(2026, 3, 1), date(2026, 3, 2)
    steps = [
        (keyed, [{"id": 1, "v": 1, "day": day}, {"id": 2, "v": 2, "day": other}], False),
        (keyed, [{"id": 1, "v": 1.5, "day": day, "new, (odd)": "x"}], False),
        (by_day, [{"id": 1, "day": day}, {"id": 2, "day": other}], True),
        (by_day, [{"id": 1, "day": day}, {"id": 3, "day": other}], False),
    ]
    for place, (table, rows, init) in enumerate(steps):
        project.tables(changing=table, sorted={"strategy": "append"})
        project.write("data/changing.parquet", rows)
        project.write("data/sorted.parquet", pa.table(ORDERED).slice(place, 1))
        project.build(select=["sorted"])
        last = project.build(select=["changing"], init=init)["lake.changing"]
    assert project.invoke("rollback", last["_execution_id"], "--yes").exit_code == 0
    project.delta("lake.changing").create_checkpoint()
    assert project.invoke("maintain").exit_code == 0


def patch_columns_of_files(project):
    """Makes `lake.patched`, whose files are of two writers' column chunks, as every 50th key has changed."""
    os.environ["PIPETREE_FILE_SIZE"] = "16kB"
    project.tables(patched={"strategy": "scd1", "business_key": ["k"]})
    for number, keys in enumerate([range(3000), range(0, 3000, 50)]):
        rows = [{"k": key, "text": f"{key * 7919:x}", "price": Decimal(number) / 4 + Decimal("1.00")} for key in keys]
        project.write("data/patched.parquet", rows)
        project.build()
