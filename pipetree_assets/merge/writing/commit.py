"""Makes written files part of the table, in one conditional commit that also names the table's new state.

Say the table is at version 4, whose log entry names the state file `71.json`:

    before      _delta_log/…4.json -> v4-aa/part.parquet, 71.json
    write       v5-bb/part.parquet, and then 93.json          nothing refers to either, so a crash leaves version 4
    commit      _delta_log/…5.json -> v5-bb/part.parquet, 93.json

The log entry is created only if it does not exist. If another run has made version 5 first, ours fails with
`CommitConflictError`, its files are discarded, and the next attempt starts from that run's table.
"""

from dataclasses import replace

from pipetree_assets.errors import CommitConflictError
from pipetree_assets.merge.schema.types import NESTED
from pipetree_assets.merge.writing.constraints import schema_to_commit
from pipetree_assets.merge.writing.next_state import Write
from pipetree_assets.table.declared_columns import with_descriptions
from pipetree_assets.table.log.data_files import Files, count_rows
from pipetree_assets.table.log.delta_log import Commit


def commit_files(write: Write, files: Files, token: str) -> int:
    """Gives the table's version afterwards. A later attempt can find the commit by its `token`."""
    target, layout = write.stored.target, write.stored.layout
    table = target.stored
    if not write.needs_commit:
        if write.state.inputs:
            table.note_result_of(write.state.inputs, write.state.basis)
        return table.log.version
    event_files = write.state.event_files + [file.path for file in files.events]
    pii = [name.lower() for name in layout.schema.names if target.table.is_pii(name)]
    state = replace(write.state, unfilled=_unfilled(write, files), event_files=event_files, pii=pii)
    kept = {file.path for file in files.kept}
    added, removed = [*files.added, *files.marked], [file for file in table.log.files if file.path not in kept]
    operation = "MERGE" if target.needs.unique else "WRITE"
    commit = Commit(operation, schema_to_commit(write.stored), layout.partition_by, added, removed, token=token)
    commit = replace(commit, is_pii=target.table.is_pii, deletion_vectors=target.marks_switch)
    table.erasures.remember_renames(target.table)
    mark = max((rows.high_water_mark for rows in write.change.inserts), default=0)
    # After any other error the commit may stand, and needs its files.
    with files.discarded_on(CommitConflictError):
        return table.commit(with_descriptions(commit, target.table), state, target.execution_id, mark)


def _unfilled(write: Write, files: Files) -> list[str]:
    """The columns that have still never held a value, and so may yet take any type."""
    target, layout = write.stored.target, write.stored.layout
    # The unknown member's key is made up. Counting it as a value would fix the key's type before any real key has come.
    holds_only_member = target.has_unknown_member and not write.change.counts.total and count_rows(files.added) == 1
    evidence = [*files.events, *([] if holds_only_member else files.added)]
    names = [field.name for field in layout.schema.fields if not isinstance(field.dataType, NESTED)]
    own = {field.name for field in layout.fields} | ({"_valid_from"} if target.needs.event_times else set())
    return [
        name
        for name in names
        if name in own
        and (name in target.state.unfilled or name not in target.schema.names)
        and all(name != layout.partition_by and file.stats["nullCount"].get(name) == file.rows for file in evidence)
    ]
