"""Puts one table back as it was before a run, together with its state."""

from dataclasses import dataclass, replace
from typing import Any

from pipetree_assets.errors import WarehouseError
from pipetree_assets.table.files.damage import find_damage, require_intact
from pipetree_assets.table.log.deleted_rows import to_add_again
from pipetree_assets.table.log.our_keys import (
    ERASE,
    EXECUTION_ID,
    OLDEST_WHOLE,
    OPTIMIZE,
    PURGED_RUNS,
    RESTORED_VERSION,
)
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import State, new_token
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.warehouse import Warehouse


@dataclass(frozen=True)
class RunsWrite:
    """A run's commit to a table, and what has become of it."""

    version: int
    is_undone: bool
    # The runs, or other programs, whose later writes still stand.
    later_writers: list[str]


@dataclass(frozen=True)
class Restore:
    table: Snapshot
    # -1: before the table existed.
    version: int
    state: State
    transaction: Transaction

    @property
    def loses_rows(self) -> bool:
        return bool(self.transaction.removed)

    def apply(self, execution_id: int) -> int:
        require_intact(self.table, self.transaction.added, self.state.event_files)
        self.transaction.set_state(self.state, execution_id)
        return self.transaction.commit()


def find_write(table: Snapshot, execution_id: int) -> RunsWrite | None:
    later: list[str] = []
    stands_up_to = table.log.version
    for version, info in table.log.history():
        if info.get("operation") == ERASE and (refusal := _refusal_by_erasure(table.fqn, info, execution_id)):
            raise WarehouseError(refusal)
        stands = version <= stands_up_to
        if RESTORED_VERSION in info:
            stands_up_to = info[RESTORED_VERSION] if stands else stands_up_to
        elif info.get("operation") in (OPTIMIZE, ERASE) or not (
            EXECUTION_ID in info or table.log.changes_rows(version)
        ):
            continue
        elif info.get(EXECUTION_ID) == execution_id:
            return RunsWrite(version, not stands, later[::-1])
        elif stands:
            later.append(
                f"run {info[EXECUTION_ID]}" if EXECUTION_ID in info else f"another program (version {version})"
            )
    return None


def _refusal_by_erasure(fqn: str, info: dict[str, Any], execution_id: int) -> str | None:
    if info.get(EXECUTION_ID) == execution_id:
        return f"{fqn}: that run was `pipetree erase`, which can't be undone"
    if execution_id in info.get(PURGED_RUNS, ()):
        return f"{fqn}: `pipetree erase` (run {info.get(EXECUTION_ID)}) has removed all versions before its own"
    return None


def plan_restore(warehouse: Warehouse, table: Snapshot, version: int) -> Restore:
    """Raises `WarehouseError` unless all that the old version needs is still there."""
    table.log.require_writable()
    transaction = Transaction(table, "RESTORE")
    transaction.record({RESTORED_VERSION: version})
    if version < 0:
        transaction.remove(table.log.files)
        return Restore(table, version, State(), transaction)
    gone = WarehouseError(f"{table.fqn}: the files of version {version} have been vacuumed, or are lost")
    # A vacuum that has committed may still be deleting, so it is not enough that the files are there.
    if any(info.get(OLDEST_WHOLE, -1) > version for _, info in table.log.history(since=version + 1)):
        raise gone
    before = warehouse.open(table.fqn, version, starting_over=True)
    if before.state_number is None:
        raise WarehouseError(f"{table.fqn}: version {version} was another program's table. Use Delta's own RESTORE")
    if not before.has_state or find_damage(before, before.files, before.state.event_files):
        raise gone
    present, wanted = ({file.identity for file in side.log.files} for side in (table, before))
    transaction.add(
        to_add_again(file, file.deletion_vector) for file in before.log.files if file.identity not in present
    )
    transaction.remove(file for file in table.log.files if file.identity not in wanted)
    transaction.set_schema(before.log.schema, before.log.partition_by)
    if any(file.deletion_vector for file in transaction.added):
        transaction.switch_deletion_vectors(True)
    elif table.log.protocol.vectors_are_ours and not before.log.protocol.may_have_vectors:
        transaction.switch_deletion_vectors(False)
    # A new epoch makes children rebuild the days that may hold undone rows. An undone `--init` had an epoch of its own.
    undone = warehouse.open(table.fqn, version + 1, starting_over=True)
    was_init = undone.has_state and undone.state.epoch != before.state.epoch
    return Restore(table, version, before.state if was_init else replace(before.state, epoch=new_token()), transaction)
