"""Decides whether a table is written with deletion vectors."""

from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.table.snapshot import Snapshot


def uses_deletion_vectors(table: Table, stored: Snapshot) -> bool:
    """A table in which no single rows ever change stays plain.

    A log brings few rows often, so its tables start with deletion vectors. One that has been plain so far stays so.
    """
    by_default = table.captures_log and (not stored.exists or stored.log.protocol.vectors_are_ours)
    is_wanted = by_default if table.deletion_vectors is None else table.deletion_vectors
    may_be_sliced = bool(table.logic and table.logic.suffix.lower() == ".sql") and not table.partition_by
    is_patched = may_be_sliced if table.strategy is Strategy.REPLACE else table.strategy is not Strategy.APPEND
    return is_wanted and is_patched


def pending_switch(table: Table, stored: Snapshot) -> bool | None:
    """Says whether the next commit switches deletion vectors on or off. Another program's stay, unless refused."""
    protocol = stored.log.protocol
    if uses_deletion_vectors(table, stored):
        return None if protocol.allows_vectors else True
    if protocol.vectors_are_ours:
        return False
    is_refused = table.deletion_vectors is False and protocol.may_have_vectors
    return (
        False
        if is_refused and (protocol.allows_vectors or any(file.deletion_vector for file in stored.log.files))
        else None
    )
