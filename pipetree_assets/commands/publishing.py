"""How a command that changes tables moves the published state.

A change to a table's published rows is published. One to rows that are held back is held back with them, and one on top
of commits that no run has published waits for the table's next run.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pipetree_assets.table.published.model import PublishedState, TableVersion


@dataclass(frozen=True)
class Altered:
    # The version from which the new one was made. None for a table that had none.
    base: TableVersion | None
    # None for a table that is gone.
    result: TableVersion | None
    # The data version of each saved version, which an erasure may have changed.
    saved: Mapping[int, str] = field(default_factory=dict)


def after_command(state: PublishedState, altered: Mapping[str, Altered]) -> PublishedState:
    tables, held_back, failed = dict(state.tables), dict(state.held_back), dict(state.failed)
    for fqn, change in altered.items():
        base, held, published = change.base, held_back.pop(fqn, None), tables.get(fqn)
        if change.result is None:
            tables.pop(fqn, None)
            failed.pop(fqn, None)
            continue
        # An erasure that was killed has committed without moving the state.
        is_published = base is None or not base.is_ahead_of(published) or base.differs_by_erasures(published)
        if is_published and not (published and published.is_later_than(change.result)):
            tables[fqn] = change.result
        elif published and published.version in change.saved:
            tables[fqn] = published._replace(data_version=change.saved[published.version])
        if held and held.table.is_later_than(change.result):
            held_back[fqn] = held
        elif held and base and base.differs_by_erasures(held.table):
            held_back[fqn] = held._replace(table=change.result)
    return replace(state, tables=tables, held_back=held_back, failed=failed)
