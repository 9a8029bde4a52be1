"""The reader of a table with `capture: log`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from functools import cache

import pyarrow as pa

from pipetree_assets.caching import cached_property
from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.base import Extract, ParquetFiles, Reader, ReadRequest, Survey
from pipetree_assets.sources.databases.log.changes import ChangeBatch
from pipetree_assets.sources.databases.log.cutting import FIRST_COPY, Cutter, read_whole
from pipetree_assets.sources.databases.log.draining import drain, preview, why_lost
from pipetree_assets.sources.databases.log.landing import FileHeader
from pipetree_assets.sources.databases.log.publication import Publication
from pipetree_assets.sources.databases.log.server import LogServer
from pipetree_assets.sources.databases.log.state import LogFolder, LogMemory, TableCut
from pipetree_assets.sources.databases.log.values import LoggedValues
from pipetree_assets.sources.databases.postgres import Postgres
from pipetree_assets.sources.databases.reader import database_of
from pipetree_assets.storage import Location
from pipetree_assets.table.state.model import fingerprint

_TYPE_NAMES = """
    SELECT CASE WHEN EXISTS (SELECT FROM pg_type WHERE oid = kind) THEN format_type(kind, modifier) ELSE 'text' END
    FROM unnest(%s::oid[], %s::int[]) WITH ORDINALITY AS logged (kind, modifier, place) ORDER BY place
"""


def open_log(request: ReadRequest) -> tuple[LogServer, LogFolder]:
    """Gives the server, not yet connected, and the warehouse's folder for the request's system."""
    if not isinstance(database := database_of(request), Postgres):
        raise SourceError(f"`capture: log` needs PostgreSQL, and the `url` of system `{request.system.name}` is not.")
    assert request.warehouse
    folder = LogFolder(request.warehouse, request.system.name)
    return LogServer(database, folder.slot), folder


def poll(requests: Sequence[ReadRequest]) -> dict[str, str]:
    """Lands what is new for tables of one system, and copies and creates nothing.

    Gives the tables that a run would change or fail. Each has a text that differs once it has still more to take in.
    """
    server, folder = open_log(requests[0])
    with server.connected():
        server.lock(requests[0].pause)
        cutter = Cutter(server, folder, requests)
        if not (lost := why_lost(server, cutter.state)):
            drain(server, folder, cutter.state, server.flushed())
        cutter.look_up_tables(may_publish=False)
    news = {}
    for fqn, cut in cutter.cuts.items():
        count = feed.count if (feed := cutter.feed_of(fqn)) else 0
        if cut.error or count != LogMemory.of(cutter.requests[fqn].memory).log_files or cutter.why_copy(fqn, lost):
            news[fqn] = cut.error or f"{count} {cut.shape} {lost}"
    return news


class CaptureReader(Reader):
    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        self._server, self._folder = open_log(request)
        self._taken = LogMemory.of(request.memory)

    def survey(self) -> Survey:
        if self.request.run is None:
            news = poll([self.request]).get(self.request.table.fqn)
            return Survey(news and fingerprint(news), nothing_new=news is None)
        if self.request.run.is_trial:
            return Survey()
        cut = self._cut
        return Survey(nothing_new=not self._is_copy_due(cut) and cut.count <= self._taken.log_files)

    def read(self, days: Sequence[date] | None = None) -> Extract:
        if self.request.run is None or self.request.run.is_trial:
            return self._read_on_trial()
        cut, taken, folder = self._cut, self._taken, self._folder
        files, has_all = folder.unread(cut.feed, cut.count, taken)
        if (copy := cut.full_read) and self._is_copy_due(cut):
            schema = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(copy.arrow_schema)))
            rows = ParquetFiles([folder.root / path for path in copy.files], schema)
            for note in [f"the table was read whole: {copy.reason}"] * (copy.reason != FIRST_COPY) + cut.notes:
                self.request.note(note)
            extract = self._extract(cut, files, rows, copy.time, has_all=has_all)
        elif has_all:
            extract = self._extract(cut, files, None, None, has_all=True)
        else:
            raise TransientError("Some of the table's changes are missing, so it must be read whole.")
        memory = LogMemory(log_feed=cut.feed, log_files=cut.count, log_shape=cut.shape, log_time=cut.time)

        def release(holds_erased_keys: bool) -> None:
            if cut.feed and cut.full_read:
                folder.delete_copies(cut.feed)
            for file in files if holds_erased_keys else ():
                file.delete()

        return replace(extract, memory=memory.model_dump(), release=release)

    @cached_property
    def _cut(self) -> TableCut:
        """The first of a run's tables to get here cuts for all of them, in whichever process it is."""
        request, server, folder = self.request, self._server, self._folder
        assert request.run
        fqn, token = request.table.fqn, request.run.token
        if not self._serves(cut := folder.load_cut(token).get(fqn)):
            with server.connected():
                server.lock(request.pause)
                cuts = folder.load_cut(token)
                if not self._serves(cut := cuts.get(fqn)):
                    others = [] if cuts else request.run.other_requests()
                    cuts = Cutter(server, folder, [request, *others]).cut()
                    if others:
                        folder.save_cut(token, cuts)
                    cut = cuts[fqn]
        assert cut
        if cut.error:
            raise SourceError(cut.error)
        return cut

    def _serves(self, cut: TableCut | None) -> bool:
        """A table that turns out to need a copy which the run's cut lacks gets a later cut of its own."""
        taken, folder = self._taken, self._folder
        if cut is None or cut.error:
            return bool(cut)
        if cut.full_read and self._is_copy_due(cut):
            return all((folder.root / path).info() for path in cut.full_read.files)
        if self.request.full or cut.feed is None or cut.feed != taken.log_feed:
            return False
        if cut.count <= taken.log_files:
            return True
        return cut.shape == taken.log_shape and folder.unread(cut.feed, cut.count, taken)[1]

    def _is_copy_due(self, cut: TableCut) -> bool:
        """Another run may have taken the table past the copy."""
        return bool(cut.full_read and cut.full_read.time > self._taken.log_time)

    def _read_on_trial(self) -> Extract:
        """Looks at the slot without confirming, and reads the table plainly if it needs a copy."""
        request, server, fqn = self.request, self._server, self.request.table.fqn
        with server.connected():
            server.lock(request.pause)
            cutter = Cutter(server, self._folder, [request])
            cutter.look_up_tables(may_publish=False)
            if error := cutter.cuts[fqn].error:
                raise SourceError(error)
            if request.run and not request.run.is_deferred:
                server.require_log()
                if refusal := Publication(server).why_not_add(cutter.sources[fqn]):
                    raise SourceError(refusal)
            feed, lost = cutter.feed_of(fqn), why_lost(server, cutter.state)
            needs_copy = bool(cutter.why_copy(fqn, lost))
            files, has_all = self._folder.unread(feed.id, feed.count, self._taken) if feed else ([], False)
            if feed and has_all and not lost:
                files += preview(server, cutter.state, feed, request.staging / "peeked")
            now = max(server.clock(), cutter.latest_time(fqn) + 1)
        copy = read_whole(server.database, cutter.sources[fqn]) if needs_copy else None
        extract = self._extract(cutter.cuts[fqn], files, copy, now if copy else None, has_all=has_all and not lost)
        # A deferred run commits this, and the table then follows no feed.
        return replace(extract, memory=LogMemory(log_time=now).model_dump())

    def _extract(
        self, cut: TableCut, files: list[Location], copy: ParquetFiles | None, time: int | None, *, has_all: bool
    ) -> Extract:
        database = self._server.database
        copy_follows = bool(copy) and has_all and cut.shape == self._taken.log_shape

        @cache
        def ask(columns: tuple[tuple[int, int], ...]) -> list[str]:
            with self._server.connected():
                return [name for (name,) in self._server.ask(_TYPE_NAMES, *map(list, zip(*columns, strict=True)))]

        def type_names(header: FileHeader) -> dict[str, str]:
            # Without a copy, the table's columns are those that it had at the last one.
            if copy is None and header.columns.keys() == cut.columns.keys() - cut.generated.keys():
                return {name: cut.columns[name] for name in header.columns}
            return dict(zip(header.columns, ask(tuple(header.columns.values())), strict=True))

        with ExitStack() as resources:
            batch = ChangeBatch(self.request, LoggedValues(database, cut.shape, resources), cut)
            try:
                rows, changes = batch.stage(files, type_names, copy, time, copy_follows=copy_follows)
            except SourceError as error:
                if not (copy and self.request.full):
                    advice = "Or give up the unread versions with `--run-mode full`, which keeps the history."
                    raise SourceError(f"{error} {advice}") from None
                self.request.note(f"the versions since the last run are left out: {error}")
                rows, changes = batch.stage([], type_names, copy, time)
        database.note_replacements()
        # The engine has an allocator of its own, and can't use what Arrow's keeps.
        pa.default_memory_pool().release_unused()
        return Extract(rows, is_once_only=True, changes=changes)
