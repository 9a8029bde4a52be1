"""What every reader is given and gives back. Readers know nothing of tables' storage or of merging."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import pyarrow as pa
from pydantic import ValidationError

from pipetree_assets.config.model import Source, Table
from pipetree_assets.config.options import Options
from pipetree_assets.config.pipeline import System
from pipetree_assets.errors import SourceError, did_you_mean
from pipetree_assets.storage import FileInfo, Location
from pipetree_assets.table.schema.log_changes import LogChanges

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

TIMESTAMP = pa.timestamp("us", "UTC")
Model = TypeVar("Model", bound=Options)


@dataclass(frozen=True)
class LastAppend:
    # The `Survey.fingerprint` of that delivery, where the state has it.
    listing: str | None
    # In seconds since the epoch: when the run began, and when it dated the rows. It listed the source in between.
    started: float
    dated: float
    is_of_this_system: bool


@dataclass(frozen=True)
class SharedRun:
    """What a reader needs to take several tables of one run up to the same point."""

    # It is the same in all of the run's processes.
    token: str
    # A dry or deferred run must consume nothing at the source, and leave nothing there.
    is_trial: bool
    # A deferred run stands in for no real one, so it needs no right to capture.
    is_deferred: bool
    # For the run's other tables that capture this system's log.
    other_requests: Callable[[], Sequence["ReadRequest"]]


@dataclass(frozen=True)
class ReadRequest:
    table: Table
    source: Source
    system: System
    base_dir: Path
    # An empty folder that the engine can read too. It is removed after the table's commit.
    staging: Location
    # Turns a path or URL into a location, relative to the system's file and with the run's storage options.
    locate: Callable[[str], Location]
    # Replaces every `{secret: ...}` and `{env: ...}` in a value, at any depth.
    resolve: Callable[[Any], Any]
    # The run's Azure token credential.
    credential: Callable[[], Any]
    # "embedded" or "spark".
    engine: str
    # Starts the engine on first use.
    spark: Callable[[], "SparkSession"]
    # Adds a note to the table's result.
    note: Callable[[str], None] = lambda text: None
    # The run has `--init`, so `memory` and `stored_types` are empty.
    init: bool = False
    # Run mode `full`, or `--init`: an incremental source reads everything.
    full: bool = False
    # The `Extract.memory` that was committed last; empty at first.
    memory: Mapping[str, Any] = field(default_factory=dict)
    # The table's columns that have held a value, by lower-case name.
    stored_types: Mapping[str, pa.DataType] = field(default_factory=dict)
    # The names of the table's own columns, as it spells them.
    stored_names: Sequence[str] = ()
    # Waits so many seconds, or raises as soon as the run is cancelled.
    pause: Callable[[float], None] = time.sleep
    # A version of a Delta table, through the engine. None where the engine can't reach it.
    read_delta: Callable[[Location, int], "DataFrame | None"] = lambda location, version: None
    # Whether `pipetree erase` has erased keys from the table. A reader sees their rows before they are left out.
    has_erased_keys: Callable[[], bool] = lambda: False
    # None for a table without rows.
    last_append: Callable[[], LastAppend | None] = lambda: None
    # A file on a disk counts only once nobody has written to it for a moment.
    waits_for_writers: bool = False
    # Where a log's changes are landed.
    warehouse: Location | None = None
    # None for a survey outside a run, such as a sensor's.
    run: SharedRun | None = None

    def options(self, model: type[Model]) -> Model:
        """Returns the system's options, with secrets and variables looked up."""
        given = {key: value for key, value in self.resolve(self.system.options).items() if value is not None}
        try:
            return model.model_validate(given)
        except ValidationError as error:
            # Without the values, which may be secrets.
            problems = [
                "".join(f"`{key}`: " for key in problem["loc"][-1:]) + problem["msg"].removeprefix("Value error, ")
                for problem in error.errors()
            ]
            raise SourceError(f"System `{self.system.name}` has a wrong option. {'; '.join(problems)}.") from None

    def key_among(self, names: Collection[str]) -> list[str]:
        """Returns the business key's columns, as the source spells them."""
        spelled = {spelling.lower(): name for name in names for spelling in (name, self.table.name_for(name))}
        for key in self.table.business_key:
            if key.lower() not in spelled:
                raise SourceError(f"business_key: the source has no column `{key}`.{did_you_mean(key, names)}")
        return [spelled[key.lower()] for key in self.table.business_key]

    def hides(self, column: str | None) -> bool:
        """Says whether no message may quote a value of this column or, given None, a whole line."""
        return self.table.is_pii(column) or self.has_erased_keys()

    @property
    def starting_over(self) -> str:
        """A message offers this as its last resort, after the ways that keep the table."""
        return f"run with `--init --select {self.table.fqn}`, which discards this table's rows and history"


@dataclass(frozen=True)
class Survey:
    """A survey is what a listing says about a source, with no data read."""

    # Equal fingerprints prove equal content. None where nothing can be proved.
    fingerprint: str | None = None
    # For a partitioned or dated table whose paths name the days: each day's fingerprint.
    days: Mapping[date, str] | None = None
    # A source that delivers each file once has none to deliver.
    nothing_new: bool = False


class ListedDay(NamedTuple):
    """The fingerprint of a dated extract. The survey and the state hold it as text."""

    digest: str
    files: int
    # When the newest of them was written, in milliseconds since the epoch.
    newest: int

    @staticmethod
    def of(files: Sequence[FileInfo], digest: str) -> "ListedDay":
        return ListedDay(digest, len(files), max(int(file.modified * 1000) for file in files))

    @staticmethod
    def parse(text: str) -> "ListedDay":
        digest, files, newest = text.split(":")
        return ListedDay(digest, int(files), int(newest))

    def __str__(self) -> str:
        return ":".join(map(str, self))

    def is_remnant_of(self, earlier: "ListedDay") -> bool:
        """Files have gone and none has come, as when a day of several files expires bit by bit."""
        return self.files < earlier.files and self.newest <= earlier.newest


@dataclass(frozen=True)
class ParquetFiles:
    """Files, perhaps none, whose columns have exactly these names and types. A file may lack a column."""

    files: Sequence[Location]
    # A column of type null has no values and is in no file.
    schema: pa.Schema


@dataclass(frozen=True)
class DayFiles:
    """These are the facts of one day's extract, for a table with `history: dated`."""

    rows: int
    # In lower case.
    columns: frozenset[str]
    # Its share of the `ParquetFiles`. None if those are staged, and give each row's day in `DAY_COLUMN`.
    files: Sequence[Location] | None


@dataclass(frozen=True)
class Extract:
    data: "ParquetFiles | DataFrame"
    # JSON values. They are committed with the rows, and come back in the next `ReadRequest`.
    memory: Mapping[str, Any] = field(default_factory=dict)
    # Called just before the commit; raises `TransientError` if files that were read in place have changed.
    verify: Callable[[], None] = lambda: None
    # Once this batch is committed, the source will not deliver its rows again: landing files, watermarks.
    is_once_only: bool = False
    days: Mapping[date, DayFiles] = field(default_factory=dict)
    # How many rows each file has that was read, those that an earlier run took included.
    rows_by_file: Sequence[int] = ()
    # The business key of every row that the source has, in the key's order. The table deletes all other keys.
    keys: "ParquetFiles | DataFrame | None" = None
    # With `capture: log`: the rows are changes, which this describes.
    changes: LogChanges | None = None
    # Called after the commit, with whether the rows held erased keys. The reader deletes what it need not keep.
    release: Callable[[bool], None] = lambda holds_erased_keys: None


class Reader(ABC):
    """A reader makes one attempt at one table's source: `survey`, then at most one `read`."""

    def __init__(self, request: ReadRequest) -> None:
        self.request = request

    def survey(self) -> Survey:
        return Survey()

    @abstractmethod
    def read(self, days: Sequence[date] | None = None) -> Extract:
        """Reads all rows, or those of some of the surveyed days. It fails rather than deliver part of them."""

    def read_changes(self, since: str) -> tuple[ParquetFiles, Extract] | None:
        """Gives the business keys whose rows may differ from when the survey had this fingerprint, and their rows.

        The extract may hold further rows. With None, or after an error, the source is read whole.
        """
        return None
