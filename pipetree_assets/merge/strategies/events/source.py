"""What a source of events is, and what it hands to the strategy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from pipetree_assets.merge.change_set import ChangeSet
from pipetree_assets.merge.preparing.prepare import Prepared
from pipetree_assets.merge.schema.layout import Field, new
from pipetree_assets.merge.sql.windows import Window
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.strategies.base import History
from pipetree_assets.merge.strategies.events.differences import Wanted
from pipetree_assets.merge.strategies.events.files import EventFiles, Events, Shapes


@dataclass(frozen=True)
class Timelines:
    """The events of the keys that must be worked out again. An event of any `KIND` but data is a delete."""

    # Holds at least the rows of these keys.
    stored: StoredRows
    # Has the keys' `new` slots, and may repeat them.
    keys: DataFrame
    # The events, in parts that the engine can sort. All events of a key are in one part.
    parts: Sequence[DataFrame]
    shapes: Shapes
    # The columns that order a key's events. With the key they identify an event.
    order: Sequence[str]
    # SQL for an event's time, which dates the version that it opens or closes.
    time: str
    # Takes the versions that the `parts` give, and says which stored version each of them continues.
    pair_versions: Callable[[Sequence[DataFrame]], Wanted]
    # SQL that is true for an event from before the time that is worked out again. It opens no new version.
    is_settled: str = "false"
    # SQL for the start of a settled event's stored version; NULL if that ended too early to be worked out.
    settled_start: str = "null"

    @property
    def sequence(self) -> list[Field]:
        """The user's columns among `order`. They say when an event happened, so they are not tracked."""
        return [field for field in self.stored.layout.sequence if field.new in self.order]

    @property
    def each_key(self) -> Window:
        return Window(new(self.stored.layout.keys), [f"{slot} asc nulls first" for slot in self.order])


@dataclass(frozen=True)
class TakenIn:
    # None if no row has to be worked out.
    timelines: Timelines | None
    # The events and state to remember, the notes, and what the guard must judge. It changes no rows.
    change: ChangeSet


@dataclass(frozen=True)
class EventSource(ABC):
    # It is passed on to `EventFiles`.
    pinned_events: DataFrame | None = None

    @abstractmethod
    def files(self, stored: StoredRows) -> EventFiles:
        """Says under which audit columns the source's own work columns are stored."""

    @abstractmethod
    def take_in(self, stored: StoredRows, batch: Prepared) -> TakenIn:
        """Finds the batch's events, and among them those that are not remembered yet."""

    @abstractmethod
    def replay(self, stored: StoredRows, history: History) -> TakenIn:
        """Makes up the events behind an imported or migrated history. Without timelines its rows stay as they are."""

    @abstractmethod
    def timelines(self, stored: StoredRows, remembered: Events) -> Timelines:
        """Gives the whole timelines of these remembered events, without the events that no longer count."""
