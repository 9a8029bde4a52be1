"""What the table will remember after a change set, and whether that takes a commit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pipetree_assets.merge.change_set import ChangeSet
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.table.state.identity import identity_of
from pipetree_assets.table.state.inputs import Inputs
from pipetree_assets.table.state.model import State, new_token
from pipetree_assets.table.writing.switch import pending_switch


@dataclass(frozen=True)
class Write:
    """All that the writer needs. Nothing has been written yet."""

    stored: StoredRows
    change: ChangeSet
    state: State
    needs_commit: bool


def decide_write(stored: StoredRows, change: ChangeSet, inputs: Inputs, memory: Mapping[str, Any]) -> Write:
    """`inputs` is what the table will have been built from, and `memory` is the source reader's."""
    target = stored.target
    state = replace(target.state, source=dict(memory), has_unknown_member=target.has_unknown_member, **change.remembers)
    state = replace(state, source_names=state.source_names | dict(stored.layout.source_names))
    if not target.state.is_built:
        state = replace(state, identity=identity_of(target.table), epoch=new_token())
    if change.changes_rows or target.is_renaming or stored.layout.schema != target.schema:
        state = replace(state, data_version=new_token(), now=target.now)
    elif change.events is not None:
        state = replace(state, now=target.now)
    # New inputs alone are worth no commit: a hint beside the state records them.
    needs_commit = state != target.state or pending_switch(target.table, target.stored) is not None
    state = replace(state, inputs=inputs)
    # But a hint may be lost, and `incremental` must never show a row twice.
    needs_commit |= bool(target.table.incremental) and inputs.parents != target.state.inputs.parents
    return Write(stored, change, state, needs_commit)
