"""Moves changes from the slot into the feeds, and notices when the slot can no longer be trusted."""

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.databases.log import pgoutput
from pipetree_assets.sources.databases.log.landing import Landing
from pipetree_assets.sources.databases.log.server import LogServer, releasing_sql
from pipetree_assets.sources.databases.log.state import LogFolder, LogState, TableFeed
from pipetree_assets.storage import Location

# The server spools each portion to its own disk, and an interrupted drain keeps the portions that it has finished.
_PORTION = 1_000_000


def why_lost(server: LogServer, state: LogState) -> str | None:
    """Says why the slot does not go on where the feeds end. With None it does."""
    if state.position is None:
        return "the log is read for the first time"
    if state.slot != server.slot_name:
        advice = f"Unless a warehouse in the former place goes on, release its slot: {releasing_sql(state.slot)}"
        return f"the warehouse was moved or copied. {advice}"
    if state.origin != server.origin():
        return "the server was restored or promoted, or the database or the publication was replaced"
    if (slot := server.slot()) is None:
        return "the replication slot is gone"
    if slot.is_lost:
        return "the server has discarded log that the replication slot needed (see max_slot_wal_keep_size)"
    if slot.confirmed > state.position:
        return "the replication slot was replaced or read by another program, or the warehouse was restored"
    if slot.confirmed < state.position and not _is_same_log(server, state, slot.confirmed, state.position):
        return "the server was restored to an earlier time"
    return None


def _is_same_log(server: LogServer, state: LogState, confirmed: int, position: int) -> bool:
    """A slot is behind the feeds after a crash of either side. It must then deliver their last commit again."""
    if server.flushed() < position:
        return False
    last = None

    def take(message: bytes) -> None:
        nonlocal last
        if message[0] == pgoutput.BEGIN and (commit := pgoutput.begin(message))[0] < position:
            last = commit

    server.peek(position, None, take)
    return last == (state.last_commit if state.last_commit and state.last_commit[0] >= confirmed else None)


def drain(server: LogServer, folder: LogFolder, state: LogState, until: int) -> None:
    """Lands all commits before the position `until`. The caller holds the lock."""

    def store(feed: TableFeed, content: bytes) -> None:
        server.database.request.pause(0)
        folder.file(feed.id, feed.count).create(content)

    if state.position and (slot := server.slot()) and slot.confirmed < state.position:
        # After a crash the slot would fill a portion with what has been landed already.
        server.confirm(state.position)
    while (state.position or 0) < until:
        delete_unfinished(folder, state)
        landing, before = Landing(state, until, store), state.last_commit
        try:
            is_cut_short = server.peek(until, _PORTION, landing.take) >= _PORTION
        except SourceError as error:
            raise SourceError(
                f"{error}. If that lasts, give up the unread changes, so that the next run reads the tables whole: "
                f"SELECT pg_drop_replication_slot('{state.slot}');"
            ) from None
        landing.flush()
        # The slot delivers a commit that starts at its own position, so the position must be past that start.
        has_more = is_cut_short and state.last_commit != before
        state.position = state.last_commit[0] + 1 if has_more and state.last_commit else until
        folder.save(state)
        server.confirm(state.position)


def preview(server: LogServer, state: LogState, feed: TableFeed, scratch: Location) -> list[Location]:
    """Writes the files that a drain would add to the feed, and consumes nothing. The state must not be saved."""
    files = []

    def store(feed: TableFeed, content: bytes) -> None:
        files.append(file := scratch / f"{feed.count}.parquet")
        file.create(content)

    state.feeds, until = [feed], server.flushed()
    landing = Landing(state, until, store)
    server.peek(until, None, landing.take)
    landing.flush()
    return files


def delete_unfinished(folder: LogFolder, state: LogState) -> None:
    """Deletes the files of a drain that was killed before it saved the state. The last one goes first."""
    for feed in state.feeds:
        # That drain may have left a gap before any of its files.
        files, number, misses = [], feed.count, 0
        while misses < 2:
            file = folder.file(feed.id, number := number + 1)
            misses = 0 if file.info() else misses + 1
            files += [file] * (not misses)
        for file in reversed(files):
            file.delete()
