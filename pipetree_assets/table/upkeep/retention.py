"""What a vacuum must leave for the published state, for the pins, and for `--as-of` within the retention."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from pipetree_assets.storage import FileInfo
from pipetree_assets.table import clock
from pipetree_assets.table.log.our_keys import VACUUM
from pipetree_assets.table.published.keeping import Keepers, to_save
from pipetree_assets.table.published.model import PublishedState, TableVersion
from pipetree_assets.table.published.past import number_at
from pipetree_assets.table.published.saved import SavedVersion, saved_versions
from pipetree_assets.table.published.store import stored_numbers, stored_present_state, stored_state
from pipetree_assets.table.run_log import append_to_run_log
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import new_token
from pipetree_assets.table.warehouse import Warehouse


@dataclass(frozen=True)
class Needed:
    """The versions of one table that are needed, whatever their age."""

    # These are retained with all that came after them, so their changes since can be read.
    with_log: Collection[int] = ()
    # These are saved once the log no longer has them.
    alone: Collection[int] = ()

    def to_save(self, table: Snapshot, oldest_whole: int) -> list[SavedVersion]:
        already = saved_versions(table)
        return to_save(table, [version for version in self.alone if version < oldest_whole or version in already])


def needed_versions(warehouse: Warehouse, table: Snapshot, retain_days: float | None) -> Needed:
    """Call this after opening the table, since no earlier version is published afterwards.

    Without `retain_days` the retention goes by versions, and must stay bounded however long a table is held back.
    """
    keepers = Keepers.of(warehouse)
    versions = keepers.present_versions(table)
    if retain_days is None:
        return Needed(alone={*keepers.pinned_versions(table), *versions})
    if oldest := _oldest_retained(warehouse, stored_numbers(warehouse), retain_days):
        versions |= Keepers(oldest, {}).present_versions(table)
    saved = saved_versions(table)
    logged = {version for version in versions - saved.keys() if table.log.commit_info(version) is not None}
    return Needed(logged, {*keepers.pinned_versions(table), *versions.intersection(saved)})


def publish_compaction(warehouse: Warehouse, table: Snapshot) -> None:
    """If only the files have changed since the published version, this one takes its place, and frees those files."""
    latest = TableVersion.of(table)

    def move(state: PublishedState) -> PublishedState:
        old = state.tables.get(table.fqn)
        is_same = old and latest.is_later_than(old) and latest.has_rows_of(old)
        return replace(state, tables={**state.tables, table.fqn: latest}) if is_same else state

    present = stored_present_state(warehouse)
    if not (present and (published := present.version_of(table.id, table.fqn)) and latest.has_rows_of(published)):
        return
    # A vacuum's own commit is no reason, or `maintain` would never find nothing to do.
    if any(info.get("operation") != VACUUM for _, info in table.log.history(since=published.version + 1)):
        append_to_run_log(warehouse, [], new_token(), move)


def unneeded_states(warehouse: Warehouse, run_log: Snapshot, retain_days: float, most: int | None) -> list[FileInfo]:
    """Gives the files of the states that are neither retained nor pinned. At most `most` states are retained."""
    if (present := stored_present_state(warehouse, run_log)) is None:
        return []
    files, numbers = warehouse.published_folder.children()[1], stored_numbers(warehouse)
    oldest = _oldest_retained(warehouse, numbers, retain_days) or present
    retained = [number for number in numbers if number >= oldest.number]
    kept = {present.number, *present.pins.values(), *(retained if most is None else retained[::-1][:most])}
    names = {f"{number}.json" for number in kept}
    return [file for file in files if file.path not in names]


def _oldest_retained(warehouse: Warehouse, numbers: list[int], retain_days: float) -> PublishedState | None:
    """Gives the state that was published when the retention begins, or else the next. None stands for the present."""
    now = datetime.now(UTC)
    start = now - timedelta(days=min(retain_days, (now - clock.from_stamp(clock.EARLIEST)).days))
    if (first := number_at(warehouse, numbers, start)) is None:
        return None
    states = (stored_state(warehouse, number) for number in numbers if number >= first)
    return next(filter(None, states), None)
