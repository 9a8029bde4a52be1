"""Writes a commit's change record, by reading the changed keys' rows back from the files that go and come."""

from collections.abc import Callable

from pyspark.sql import DataFrame

from pipetree_assets.table.files.change_records import naming_record
from pipetree_assets.table.log.data_files import count_rows
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.workspace import Workspace
from pipetree_assets.table.writing.file_writer import FileWriter

# Comparing fewer rewritten rows than these, or than so many for each changed row, costs less than a record does.
_FEWEST_REWRITTEN, _REWRITTEN_PER_CHANGE = 100_000, 10


def write_change_record(
    transaction: Transaction,
    work: Workspace,
    table: Snapshot,
    with_changed_keys: Callable[[DataFrame], DataFrame],
    *,
    edited: int,
    inserted: int,
) -> None:
    """Does nothing where a record would not pay. `edited` counts the stored rows that change or go."""
    removed, added = transaction.removed, transaction.added
    rewritten = count_rows(removed) or 0
    if rewritten < max(_FEWEST_REWRITTEN, _REWRITTEN_PER_CHANGE * (edited + inserted), 1):
        return
    # Deletion vectors name the changed rows already, and a partitioned table changes by whole days.
    if table.partition_by or any(file.deletion_vector for file in [*removed, *added]):
        return
    after = Scan.of(table.with_files(added, work, schema=transaction.schema))
    before = Scan.of(table).only(removed).in_types(after.schema)
    writer = FileWriter(work, transaction, table.state_folder, table.files)
    written = writer.write_each([with_changed_keys(side.rows(work)) for side in (before, after)], ["went", "came"])
    went, came = ([file for file in written if file.partition_value == side] for side in ("went", "came"))
    gone, arrived = count_rows(went) or 0, count_rows(came) or 0
    # A record that does not add up is left unnamed, for `maintain` to delete, and readers compare the files.
    if gone >= edited and arrived - gone == after.known_rows - rewritten:
        transaction.record(naming_record(went, came))
