"""Finds and deletes what a log has landed in the warehouse. This needs no server."""

from collections.abc import Collection, Mapping
from typing import Any

from pipetree_assets.sources.databases.log.state import LogFolder, LogMemory, TableFeed
from pipetree_assets.storage import FileInfo, Location
from pipetree_assets.table.upkeep.vacuum import is_stale


def log_folders(warehouse: Location) -> dict[str, LogFolder]:
    """Gives the folder of each system whose log has been read, declared or not."""
    return {system: LogFolder(warehouse, system) for system in (warehouse / "_meta/log").children()[0]}


class LandedFiles:
    """All that the feeds hold for one table, whose reader has this memory."""

    def __init__(self, warehouse: Location, fqn: str, memory: Mapping[str, Any]) -> None:
        self._taken = LogMemory.of(memory)
        self.feeds: list[tuple[str, LogFolder, TableFeed]] = [
            (system, folder, feed)
            for system, folder in log_folders(warehouse).items()
            if (feed := folder.load().feed_of(fqn, memory))
        ]

    @property
    def has_unread(self) -> bool:
        return any(self._is_unread(feed, file) for feed, file in self._files())

    def delete_all_but_unread(self) -> None:
        for feed, file in self._files():
            if not self._is_unread(feed, file):
                file.location.delete()

    def expire(self, oldest_memory: Mapping[str, Any]) -> int:
        """Deletes and counts the files that the oldest version to which the table can roll back had taken in."""
        oldest, count = LogMemory.of(oldest_memory), 0
        for feed, file in self._files():
            if (number := _number(file)) is None:
                is_garbage = is_stale(file)
            else:
                is_garbage = feed.id == oldest.log_feed and number <= min(oldest.log_files, self._taken.log_files)
            if is_garbage:
                file.location.delete()
                count += 1
        return count

    def _files(self) -> list[tuple[TableFeed, FileInfo]]:
        return [(feed, file) for _, folder, feed in self.feeds for file in (folder.root / feed.id).files()]

    def _is_unread(self, feed: TableFeed, file: FileInfo) -> bool:
        """A table that does not follow the feed starts with a copy, and needs none of its files."""
        return feed.id == self._taken.log_feed and (_number(file) or 0) > self._taken.log_files


def _number(file: FileInfo) -> int | None:
    """A copy, and a file that is still being written, have none."""
    stem = file.path.removesuffix(".parquet")
    return int(stem) if stem.isdigit() else None


def forget(folder: LogFolder, feeds: Collection[str]) -> list[TableFeed]:
    """Deletes these feeds with their files, and gives the others. With the last one the whole folder goes."""
    state = folder.load()
    state.feeds = [feed for feed in state.feeds if feed.id not in feeds]
    if not state.feeds:
        folder.root.delete()
        return []
    for feed in feeds:
        (folder.root / feed).delete()
    folder.save(state)
    return state.feeds
