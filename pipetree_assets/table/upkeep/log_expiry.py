"""Deletes old entries of a Delta log, as `delta.logRetentionDuration` asks. A checkpoint stands in for them."""

import re
import time

from pipetree_assets.table.log.delta_log import DeltaLog

_ENTRY = re.compile(r"(\d{20})\.(json|checkpoint\.parquet)")
_VERSION = re.compile(r"\.?(\d{20})\.")
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
_DELTAS_DEFAULT = "interval 30 days"


def log_retention(log: DeltaLog) -> float:
    """Gives seconds; infinity if expiry is switched off, or the duration is not understood."""
    duration = log.properties.get("delta.logRetentionDuration", _DELTAS_DEFAULT).lower().strip()
    found = re.fullmatch(r"(?:interval\s+)?(\d+)\s+(\w+?)s?", duration)
    if not found or found[2] not in _SECONDS or log.properties.get("delta.enableExpiredLogCleanup") == "false":
        return float("inf")
    return int(found[1]) * _SECONDS[found[2]]


def sets_log_retention(log: DeltaLog) -> bool:
    return not {"delta.logRetentionDuration", "delta.enableExpiredLogCleanup"}.isdisjoint(log.properties)


def expire_log(log: DeltaLog, seconds: float, needed_from: int) -> int:
    """Every version from `needed_from` on, and each of the last `seconds`, can still be read. It counts what goes."""
    _, listed = (log.location / "_delta_log").children()
    files = [(int(found[1]), found[2], file) for file in listed if (found := _ENTRY.fullmatch(file.path))]
    recent = [version for version, kind, file in files if kind == "json" and file.modified > time.time() - seconds]
    # The version before the first recent one was the table for some of that time.
    needed_from = min([needed_from, *(version - 1 for version in recent)])
    checkpoints = [version for version, kind, _ in files if kind == "checkpoint.parquet" and version <= needed_from]
    start = max(checkpoints, default=0)
    return truncate_log(log, start) if start and start >= log.protocol.protected_before else 0


def truncate_log(log: DeltaLog, start: int) -> int:
    """Deletes the log before `start`, a version with a checkpoint, and counts the files.

    Entries go oldest first, so that a crash leaves no gap. Checkpoints go last, as `checkpointProtection` demands.
    """
    files = (log.location / "_delta_log").files()
    old = [file for file in files if (found := _VERSION.match(file.location.name)) and int(found[1]) < start]
    # Only checkpoints of the feature `v2Checkpoint` have sidecars, and we write no table that still has it.
    old += [file for file in files if file.path.startswith("_sidecars/") and file not in old]
    for file in sorted(old, key=lambda file: "checkpoint" in file.path or file.path.startswith("_sidecars/")):
        file.location.delete()
    return len(old)
