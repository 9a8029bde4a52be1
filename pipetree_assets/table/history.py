"""Answers questions about a table's commits."""

from datetime import UTC, datetime, timedelta

from pipetree_assets.table.snapshot import EXECUTION_ID, Snapshot

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def version_of_run(table: Snapshot, execution_id: int) -> int | None:
    """Finds the run's last commit, as far back as the log reaches."""
    for version in range(table.version, -1, -1):
        if (info := table.log.commit_info(version)) is None:
            break
        if info.get(EXECUTION_ID) == execution_id:
            return version
    return None


def committed_at(table: Snapshot, version: int) -> datetime | None:
    """Gives None if the entry has expired, or its writer gave no time."""
    milliseconds = (table.log.commit_info(version) or {}).get("timestamp")
    return _EPOCH + timedelta(milliseconds=milliseconds) if milliseconds else None


def is_outdated(table: Snapshot) -> bool:
    """Says whether the table has been written, dropped or moved since it was opened."""
    is_gone = table.exists and not any((table.location / "_delta_log").children())
    return is_gone or table.has_moved()
