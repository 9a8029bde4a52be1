"""Commits a merge's transaction, or records that its inputs change nothing."""

from pipetree_assets.merge.writing.next_state import Write
from pipetree_assets.table.transaction import Transaction


def commit_files(write: Write, transaction: Transaction, token: str) -> int:
    """Gives the table's version afterwards. A later attempt can find the commit by its `token`."""
    target = write.stored.target
    if not write.needs_commit:
        if write.state.inputs.is_conclusive:
            target.stored.note_result_of(write.state.inputs)
        return target.stored.version
    return transaction.commit(token)
