"""Settles, once for a run, the commit up to which it takes all tables of a system, and copies those that need it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.base import ParquetFiles, ReadRequest
from pipetree_assets.sources.databases.database import SqlColumn
from pipetree_assets.sources.databases.log.catalog import SourceTable, look_up
from pipetree_assets.sources.databases.log.draining import delete_unfinished, drain, why_lost
from pipetree_assets.sources.databases.log.publication import Publication
from pipetree_assets.sources.databases.log.server import LogServer, releasing_sql
from pipetree_assets.sources.databases.log.state import Copy, LogFolder, LogMemory, TableCut, TableFeed
from pipetree_assets.sources.databases.postgres import Postgres
from pipetree_assets.table.state.model import new_token

FIRST_COPY = "a first load"


class Cutter:
    """Works for some tables of one system, while the lock is held. A table that fails holds no other up."""

    def __init__(self, server: LogServer, folder: LogFolder, requests: Sequence[ReadRequest]) -> None:
        self.server, self.folder, self.state = server, folder, folder.load()
        self.requests = {request.table.fqn: request for request in requests}
        self.cuts = {fqn: TableCut() for fqn in self.requests}
        # The tables that have not failed.
        self.sources: dict[str, SourceTable] = {}

    def look_up_tables(self, *, may_publish: bool) -> None:
        for fqn, request in self.requests.items():
            with self._alone(fqn):
                self.sources[fqn] = look_up(self.server, request)
        publication = Publication(self.server)
        if may_publish:
            publication.remove_keyless()
            found = dict(self.sources)
            for fqn, source in found.items():
                with self._alone(fqn):
                    publication.add(source, found.values())
        for fqn, source in self.sources.items():
            cut = self.cuts[fqn]
            cut.columns, cut.generated = source.columns, source.generated
            cut.shape = f"{source.shape}:{publication.entry(source)}"

    def cut(self) -> dict[str, TableCut]:
        server, state = self.server, self.state
        server.require_log()
        if not (state.number and state.slot == server.slot_name) and server.slot():
            raise SourceError(
                f"The server has the slot {server.slot_name}, of which this warehouse knows nothing. If a deleted "
                f"warehouse has left it, release it: {releasing_sql(server.slot_name)} If a warehouse with the same "
                "path on another machine reads it, give the system another name here."
            )
        # A change of shape is then seen no later than the rows that follow it.
        until = server.flushed()
        self.look_up_tables(may_publish=True)
        if not (lost := why_lost(server, state)):
            drain(server, self.folder, state, until)
        if reasons := {fqn: reason for fqn in self.sources if (reason := self.why_copy(fqn, lost))}:
            with self._alone(*reasons):
                self._copy_all(reasons, is_lost=bool(lost))
            # After a failure, only what was saved counts.
            state = self.state = self.folder.load()
        feeds = {fqn: feed for fqn in self.sources if (feed := self.feed_of(fqn))}
        for fqn, feed in feeds.items():
            self.cuts[fqn].feed, self.cuts[fqn].count, self.cuts[fqn].time = feed.id, feed.count, state.time
        if renamed := [fqn for fqn, feed in feeds.items() if feed.table != fqn]:
            for fqn in renamed:
                feeds[fqn].table = fqn
            self.folder.save(state)
        return self.cuts

    def feed_of(self, fqn: str) -> TableFeed | None:
        return self.state.feed_of(fqn, self.requests[fqn].memory)

    def why_copy(self, fqn: str, lost: str | None) -> str | None:
        request, feed = self.requests[fqn], self.feed_of(fqn)
        taken = LogMemory.of(request.memory)
        if not (request.stored_names or request.memory):
            return FIRST_COPY
        if lost or request.full:
            return lost or "a full run"
        if feed is None or feed.id != taken.log_feed:
            return "the table has not followed this log so far"
        if taken.log_shape != self.cuts[fqn].shape or feed != _following(feed, self.sources[fqn]):
            return "the source table was altered, truncated, rewritten or replaced"
        if not self.folder.unread(feed.id, feed.count, taken)[1]:
            return "some of its changes are missing, as after a lost slot, or a rollback past `maintain`"
        return None

    def _copy_all(self, reasons: dict[str, str], *, is_lost: bool) -> None:
        server, state = self.server, self.state
        if is_lost:
            self._start_over(reasons)
        with server.snapshot(is_new_slot=is_lost) as (position, snapshot):
            now = server.clock()
            if is_lost:
                state.position, state.origin = position, server.origin()
            drain(server, self.folder, state, position)
            self._follow(reasons)
            state.time = max(now, *(self.latest_time(fqn) + 1 for fqn in reasons))
            self.folder.save(state)
            with suppress(SourceError):
                # A table that another has replaced only costs decoding for as long as it stays.
                wanted = [feed.relation for feed in state.feeds] + [source.oid for source in self.sources.values()]
                Publication(server).keep_only(wanted)
            for fqn, feed in ((fqn, feed) for fqn in reasons if (feed := self.feed_of(fqn))):
                self.folder.delete_copies(feed.id)
                with self._alone(fqn):
                    self.cuts[fqn].full_read = self._copy(fqn, feed, snapshot, reasons[fqn])

    def latest_time(self, fqn: str) -> int:
        """Versions from before the table followed a log are dated by our clock, and not by the server's."""
        request = self.requests[fqn]
        earlier = time.time_ns() // 1000 if request.stored_names else 0
        return max(self.state.time, LogMemory.of(request.memory).log_time or earlier)

    def _start_over(self, tables: dict[str, str]) -> None:
        """The state names the slot before it is made, so that `drop` finds it whatever happens."""
        state = self.state
        delete_unfinished(self.folder, state)
        for feed in state.feeds:
            feed.count += 1
        state.slot, state.position, state.last_commit = self.server.slot_name, None, None
        self._follow(tables)
        self.folder.save(state)
        self.server.drop_slot()

    def _follow(self, tables: dict[str, str]) -> None:
        """From here on the feeds get the changes of the tables as they are now."""
        for fqn in tables:
            feed = self.feed_of(fqn)
            others = [other for other in self.state.feeds if other is not feed]
            self.state.feeds = [*others, _following(feed or TableFeed(table=fqn), self.sources[fqn])]

    def _copy(self, fqn: str, feed: TableFeed, snapshot: str, reason: str) -> Copy:
        notes, source, path = self.cuts[fqn].notes, self.sources[fqn], f"{feed.id}/copies/{new_token()}"
        request = replace(self.requests[fqn], staging=self.folder.root / path, note=notes.append)
        rows = read_whole(Postgres(request, self.server.database.url, snapshot), source)
        # An older snapshot shows a table as empty that has been rewritten since.
        if look_up(self.server, request).shape != source.shape:
            raise TransientError(f"{source.name} was altered while it was being copied.")
        files = [f"{path}/{file.name}" for file in rows.files]
        return Copy(reason=reason, time=self.state.time, files=files, arrow_schema=rows.schema.serialize().hex())

    @contextmanager
    def _alone(self, *tables: str) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            for fqn in tables:
                self.cuts[fqn].error = str(error)
                self.sources.pop(fqn, None)


def read_whole(database: Postgres, source: SourceTable) -> ParquetFiles:
    with database.connected():
        relation = database.query(f"(SELECT {', '.join(map(database.quote, source.columns))} FROM {source.name}) whole")
        rows = database.extract(relation.only(*map(_as_logged, map(database.as_declared, relation.columns))))
    database.note_replacements()
    assert isinstance(rows, ParquetFiles)
    return rows


def _as_logged(column: SqlColumn) -> SqlColumn:
    """The server prints `xml` without a needless declaration, also in the log. Only a cast to text keeps that."""
    if column.native != "xml":
        return column
    return replace(column, form=column.form.format("(CASE WHEN {0} IS NOT NULL THEN concat({0}) END)"))


def _following(feed: TableFeed, source: SourceTable) -> TableFeed:
    facts = {"relation": source.oid, "key": source.key, "left_out": source.left_out}
    return feed.model_copy(update=facts)
