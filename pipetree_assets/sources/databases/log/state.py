"""What a warehouse remembers of one system's log, in `_meta/log/<system>/`.

    state/<number>.json          the slot's position and the feeds; the highest number counts
    cuts/<run>.json              how far one run takes each of its tables
    <feed>/<number>.parquet      a table's changes, in the order of their commits
    <feed>/copies/<token>/       a full read, until the table has taken it in

A feed's files are numbered from 1. A number without a file is a gap: changes are missing there, and only a copy helps.
"""

import hashlib
import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from pydantic import BaseModel, Field

from pipetree_assets.errors import CommitConflictError
from pipetree_assets.storage import LocalLocation, Location
from pipetree_assets.table.state.model import new_token

_KEPT_CUTS, _PRUNING_EVERY = 1000, 100


class TableFeed(BaseModel):
    """The changes of one source table, landed for one of our tables."""

    id: str = Field(default_factory=new_token)
    # Our table's full name when it last ran.
    table: str
    # The source table's oid.
    relation: int = 0
    # Columns by their names in the source. Those that are left out are never landed.
    key: list[str] = []
    left_out: list[str] = []
    # The number of its last file or gap.
    count: int = 0


class LogState(BaseModel):
    number: int = 0
    # The publication has this name too.
    slot: str
    # Tells the server, its timeline, the database and the publication from any others.
    origin: str = ""
    # All commits that start before this position in the log are landed. None until the slot is made.
    position: int | None = None
    # The position and the server's own time of the last of them.
    last_commit: tuple[int, int] | None = None
    # The latest time that a commit or copy was given, in microseconds since 1970.
    time: int = 0
    feeds: list[TableFeed] = []

    def feed_of(self, fqn: str, memory: Mapping[str, Any]) -> TableFeed | None:
        """A table knows its feed by id, which outlasts a rename. One that starts over finds it by name."""
        by_id = (feed for feed in self.feeds if feed.id == LogMemory.of(memory).log_feed)
        return next(by_id, None) or next((feed for feed in self.feeds if feed.table == fqn), None)


class LogMemory(BaseModel):
    """What a table has taken in. It is the reader's memory, and so is committed and rolled back with the rows."""

    log_feed: str | None = None
    log_files: int = 0
    # The `SourceTable.shape` at its last copy.
    log_shape: str = ""
    log_time: int = 0

    @staticmethod
    def of(memory: Mapping[str, Any]) -> "LogMemory":
        return LogMemory.model_validate(dict(memory))


class Copy(BaseModel):
    """A full read of a table, which counts as one commit."""

    reason: str
    time: int
    # The files are below the system's folder. Arrow's schema of them is in hex.
    files: list[str]
    arrow_schema: str


class Generated(BaseModel):
    """How the server computes a column, whose values the log lacks."""

    expression: str
    inputs: list[str]


class TableCut(BaseModel):
    """How far a run takes one table."""

    feed: str | None = None
    count: int = 0
    time: int = 0
    shape: str = ""
    # The type of each column that is read, as SQL spells it.
    columns: dict[str, str] = {}
    generated: dict[str, Generated] = {}
    full_read: Copy | None = None
    notes: list[str] = []
    error: str | None = None


class _Cut(BaseModel):
    tables: dict[str, TableCut]


class LogFolder:
    def __init__(self, warehouse: Location, system: str) -> None:
        self.root = warehouse / f"_meta/log/{system}"
        # A copy of the warehouse is in another place, and so never reads this one's slot.
        url = self.root.path.resolve().as_posix() if isinstance(self.root, LocalLocation) else self.root.url
        place = hashlib.sha256(url.encode()).hexdigest()[:12]
        self.slot = f"pipetree_{re.sub('[^a-z0-9]', '_', system.lower())[:40]}_{place}"

    def load(self) -> LogState:
        while files := [file for file in (self.root / "state").children()[1] if file.path.endswith(".json")]:
            try:
                return LogState.model_validate_json(files[-1].location.read_bytes())
            except FileNotFoundError:
                # A drain has just replaced it.
                continue
        return LogState(slot=self.slot)

    def save(self, state: LogState) -> None:
        state.number += 1
        try:
            self._state_file(state.number).create(state.model_dump_json().encode())
        except FileExistsError:
            raise CommitConflictError(f"Another run has read the log into {self.root} meanwhile.") from None
        for file in (self.root / "state").children()[1]:
            if file.path < self._state_file(state.number).name:
                file.location.delete()
        if state.number % _PRUNING_EVERY == 0:
            for file in sorted((self.root / "cuts").files(), key=lambda file: file.modified)[:-_KEPT_CUTS]:
                file.location.delete()

    def load_cut(self, run: str) -> dict[str, TableCut]:
        file = self.root / f"cuts/{run}.json"
        return _Cut.model_validate_json(file.read_bytes()).tables if file.info() else {}

    def save_cut(self, run: str, tables: dict[str, TableCut]) -> None:
        (self.root / f"cuts/{run}.json").create(_Cut(tables=tables).model_dump_json().encode())

    def file(self, feed: str, number: int) -> Location:
        return self.root / f"{feed}/{number:012d}.parquet"

    def unread(self, feed: str | None, count: int, taken: LogMemory) -> tuple[list[Location], bool]:
        """Returns the feed's files that a table has yet to take in, up to the first gap, and whether that is all."""
        if feed is None or feed != taken.log_feed:
            return [], False
        listed = (self.file(feed, number) for number in range(taken.log_files + 1, count + 1))
        files = list(takewhile(lambda file: file.info(), listed))
        return files, taken.log_files + len(files) == count

    def can_replay(self, earlier: LogMemory, later: LogMemory) -> bool:
        """Says whether the feed has all that took a table from the one state to the other."""
        return earlier.log_shape == later.log_shape and self.unread(later.log_feed, later.log_files, earlier)[1]

    def delete_copies(self, feed: str) -> None:
        (self.root / f"{feed}/copies").delete()

    def _state_file(self, number: int) -> Location:
        return self.root / f"state/{number:020d}.json"
