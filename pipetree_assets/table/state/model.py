"""What we remember beside a table. A state file never changes, and the table's commit names it."""

import hashlib
import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from typing import Any

from pipetree_assets.config.by_name import ByName
from pipetree_assets.table.state.inputs import DayPacking, Inputs

FORMAT = 3


def new_token() -> str:
    return secrets.token_hex(6)


def after_erasure(data_version: str) -> str:
    """Gives a new data version that still tells the one from before the latest erasures, whose log is gone."""
    return f"{before_erasures(data_version)}-{new_token()}"


def before_erasures(data_version: str) -> str:
    return re.sub(r"-[0-9a-f]+$", "", data_version)


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Day:
    """A day that has been built, perhaps with no rows."""

    inputs: Inputs
    # A fingerprint of the day's rows. None: unknown.
    content: str | None
    # A random token that changes whenever the day's rows change.
    data_version: str


@dataclass(frozen=True)
class State:
    # The Delta version whose commit names this state, and the run that made it.
    version: int = -1
    execution_id: int | None = None
    # The id that Delta gave the table, which another program may replace in the log. The first state has none yet.
    table_id: str = ""
    # Each column's id by its name. See `former_names.py`.
    column_ids: dict[str, str] = field(default_factory=dict)
    # Strategy, keys and the like, which no run may change. Empty until the table is built.
    identity: dict[str, Any] = field(default_factory=dict)
    # The latest audit time in the table.
    now: int | None = None
    # A random token that changes whenever the table's rows change.
    data_version: str = ""
    # A random token that changes with `--init` and rollback. Children notice it even under `ignore_changes`.
    epoch: str = ""
    # What the table was last built from.
    inputs: Inputs = field(default_factory=Inputs)
    # For `replace`, a fingerprint of the table's rows. None: unknown.
    content: str | None = None
    # The sum of the rows' hashes that went into `content`, so that it can be kept up slice by slice.
    digest: str | None = None
    # The fingerprint of the `import` that started the table, by which a repeat of it knows that it is done.
    imported: str | None = None
    has_unknown_member: bool = False
    # Columns that have never held a value.
    unfilled: list[str] = field(default_factory=list)
    # The columns that were marked `pii`, by the file or by lineage. A later declaration may no longer tell.
    pii: list[str] = field(default_factory=list)
    # For each column that `column_names: safe` has renamed: its name in the source.
    source_names: dict[str, str] = field(default_factory=dict)
    # A copy of the log's high-water mark of surrogate keys, in case the log loses it.
    high_water_mark: int = 0
    # The source reader's memory: files read, watermarks.
    source: dict[str, Any] = field(default_factory=dict)
    # The files, relative to the state folder, that store most of a large `source`. `Snapshot` reads and writes them.
    source_files: list[str] = field(default_factory=list)
    days: dict[str, Day] = field(default_factory=dict)
    # `history: dated`: for each day that is loaded, the fingerprint of its files.
    extracts: dict[str, str] = field(default_factory=dict)
    # `history: dated`: the last day of an imported or migrated history. Only later extracts are loaded.
    adopted_until: str | None = None
    # `history: sequence` and `dated`: the files of events, relative to the state folder, and each set of their columns.
    event_files: list[str] = field(default_factory=list)
    event_shapes: list[list[str]] = field(default_factory=list)
    # The `ignore_columns` under which those events are known to give the stored versions.
    event_ignores: list[str] = field(default_factory=list)

    @property
    def is_built(self) -> bool:
        return bool(self.identity)

    @property
    def side_files(self) -> list[str]:
        """These are all files that this state names, relative to the state folder."""
        return [*self.event_files, *self.source_files]

    def with_day_inputs(self, inputs: Mapping[date, Inputs]) -> "State":
        """These built days get new inputs. Their rows stay, so children see no change."""
        renewed = {str(day): replace(self.days[str(day)], inputs=new) for day, new in inputs.items()}
        return replace(self, days=self.days | renewed)

    def renamed(self, renames: Mapping[str, str]) -> "State":
        """Gives the state as if these columns had always had their new names."""
        if not (renames and self.is_built):
            return self
        new, identity = ByName(renames.items()), dict(self.identity)
        for option in identity.keys() & {"business_key", "sequence_by"}:
            identity[option] = [new.get(name, name).lower() for name in identity[option]]
        for option in ("surrogate_key", "partition_by"):
            identity[option] = identity[option] and new.get(identity[option], identity[option]).lower()
        identity["business_key"].sort()
        if expression := identity.get("valid_from"):
            identity["valid_from"] = re.sub(r"'[^']*'|\w+", lambda word: new.get(word[0], word[0]), expression)
        return replace(
            self,
            identity=identity,
            unfilled=[name for name in self.unfilled if name not in {*renames, *renames.values()}],
            source_names={name: given for name, given in self.source_names.items() if name not in renames},
            event_shapes=[sorted({renames.get(name, name) for name in shape}) for shape in self.event_shapes],
            event_ignores=[name for name in self.event_ignores if name not in {*renames, *renames.values()}],
        )

    def after_outside_write(self, version: int) -> "State":
        """Another program changed the rows, so no fingerprint of ours describes them."""
        days = {day: Day(Inputs(), None, f"{known.data_version}+{version}") for day, known in self.days.items()}
        changed = f"{self.data_version}+{version}"
        return replace(self, data_version=changed, inputs=self.inputs.in_doubt(), content=None, unfilled=[], days=days)

    def to_json(self) -> bytes:
        packing = DayPacking()
        days = {day: vars(known) | {"inputs": packing.pack(known.inputs)} for day, known in self.days.items()}
        fields = asdict(replace(self, days={}, source={})) | {"days": days, "source": self.source}
        fields |= {"inputs": self.inputs.to_json(), "day_inputs": packing.shared}
        return json.dumps({"format": FORMAT, **fields}, separators=(",", ":")).encode()

    @staticmethod
    def of(fields: dict[str, Any]) -> "State":
        """Takes the content of a state file in today's format. `migrations.py` brings older ones to that."""
        unpack = DayPacking(fields.pop("day_inputs")).unpack
        days = {
            day: Day(unpack(known["inputs"]), known["content"], known["data_version"])
            for day, known in fields["days"].items()
        }
        typed: dict[str, Any] = {"days": days, "inputs": Inputs.of(fields["inputs"])}
        return State(**fields | typed)
