"""Removes a table's past for good: the files that its newest version does not need, and the log before that version.

Old entries and checkpoints have to go too, as they hold the lowest and highest value of each column of each file.
"""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import unquote

from pipetree_assets.storage import FileInfo
from pipetree_assets.table.log.data_files import unlisted
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.log.our_keys import EXECUTION_ID, OLDEST_WHOLE, PURGED_RUNS
from pipetree_assets.table.published.saved import saved_file_name
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.upkeep.log_expiry import truncate_log
from pipetree_assets.table.upkeep.vacuum import delete_files

_MOST_RUNS = 1000


def data_files(log: DeltaLog) -> list[FileInfo]:
    """Lists all that the table's folder holds beside the log, whether a version names it or not."""
    return [file for file in log.location.files() if file.path.partition("/")[0] not in ("_delta_log", "_committed")]


def unnamed(table: Snapshot, files: Collection[FileInfo]) -> list[FileInfo]:
    """Gives those of the state folder's files that the table's state does not name."""
    named = {f"{table.state_number}.json", *table.state.side_files, saved_file_name(table)}
    return [file for file in files if file.path not in named]


def columns_of_lost_files(log: DeltaLog, files: Collection[FileInfo]) -> set[str]:
    """Gives the columns of files that are gone while the log has their statistics, which may be anybody's."""
    present = {file.path for file in files}
    columns: set[str] = set()
    versions = list(_kept_versions(log))
    for version in versions:
        for added in log.actions(version, "add") or []:
            if unquote(added["path"]) not in present:
                stats = json.loads(added.get("stats") or "{}")
                columns.update(stats.get("nullCount", ()), stats.get("minValues", ()))
        # Such a file may have been added before the oldest entry, and is then described in a checkpoint.
        removed = log.actions(version, "remove") or [] if version != versions[-1] else []
        if any(unquote(file["path"]) not in present for file in removed):
            columns.update(field["name"] for field in log.schema["fields"])
    return columns


def purge_info(log: DeltaLog) -> dict[str, Any]:
    """Gives the `commitInfo` of the commit after which the past is removed."""
    infos = (log.commit_info(version) or {} for version in _kept_versions(log))
    runs = {run for info in infos for run in [info.get(EXECUTION_ID), *info.get(PURGED_RUNS, [])] if run}
    return {OLDEST_WHOLE: log.version + 1, PURGED_RUNS: sorted(runs)[-_MOST_RUNS:]}


def purge(log: DeltaLog, earlier_files: Collection[FileInfo]) -> None:
    """`earlier_files` were listed before the log's version was committed, so no write that can succeed wants them."""
    if log.delta is None:
        return
    log.delta.create_checkpoint()
    entries = (log.location / "_delta_log").files()
    committed_at = next(file.modified for file in entries if file.path == f"{log.version:020d}.json")
    for draft in (file for file in entries if file.path.endswith(".tmp") and file.modified <= committed_at):
        draft.location.delete()
    # This covers all versions that `checkpointProtection` protects, as that feature demands.
    truncate_log(log, log.version)
    delete_files(log.location, unlisted(earlier_files, log.files))


def _kept_versions(log: DeltaLog) -> Iterator[int]:
    """Gives the versions that still have an entry, newest first."""
    names = (file.path for file in reversed((log.location / "_delta_log").children()[1]))
    versions = (int(name[:20]) for name in names if re.fullmatch(r"\d{20}\.json", name))
    return (version for version in versions if version <= log.version)
