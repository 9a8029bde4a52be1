"""Keeps the logs that were read last, since a table is opened by its own step, by each child, and in each round."""

import threading

from pipetree_assets.storage import LocalLocation, Location
from pipetree_assets.table.log.delta_log import DeltaLog

_MOST_LOGS = 64


class RecentLogs:
    """Threads may share it."""

    def __init__(self) -> None:
        # By URL, the least recently used first: each log with its `entry_stamp`.
        self._logs: dict[str, tuple[DeltaLog, str]] = {}
        self._lock = threading.Lock()

    def latest(self, location: Location) -> DeltaLog:
        """Gives the table's latest version. The log is read again unless its last entry is still the very same file."""
        if not isinstance(location, LocalLocation):
            # A log that was read from an object store holds a token, which may expire.
            return DeltaLog(location)
        with self._lock:
            log, stamp = self._logs.get(location.url, (None, None))
        if log is None or log.entry_stamp() != stamp or log.has_moved():
            log = DeltaLog(location)
            stamp = log.entry_stamp()
        with self._lock:
            self._logs.pop(location.url, None)
            if stamp:
                self._logs[location.url] = log, stamp
            if len(self._logs) > _MOST_LOGS:
                del self._logs[next(iter(self._logs))]
        return log
