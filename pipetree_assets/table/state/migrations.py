"""The ladder of formats: the only module that knows what earlier releases stored.

A stored file is never changed. It climbs the ladder in memory each time that it is read, and the table's next commit
writes today's format. So each step must give the same result every time.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from pipetree_assets.errors import WarehouseError
from pipetree_assets.storage import Location
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.log.our_keys import HIGH_WATER_MARK
from pipetree_assets.table.state.inputs import Inputs
from pipetree_assets.table.state.model import FORMAT, State

Fields = dict[str, Any]


def read_state(file: Location, log: DeltaLog) -> State:
    """Reads a state file in any format. `log` is that of its table."""
    fields = json.loads(file.read_bytes())
    if (found := fields.pop("format")) > FORMAT:
        raise WarehouseError(
            f"The table's state has format {found}, and this release reads up to {FORMAT}. Upgrade pipetree-assets."
        )
    for step in range(found, FORMAT):
        _STEPS[step](fields, log)
    return State.of(fields)


def read_hints(state_folder: Location) -> Iterator[Inputs]:
    """A hint of formats 1 and 2 was named by a hash. It was empty, or else held its parents' data versions."""
    for file in (state_folder / "hints").files():
        with suppress(OSError, ValueError, TypeError, KeyError):
            _, basis = json.loads(file.location.read_bytes() or "[null, null]")
            yield Inputs.of(_as_inputs(file.location.name, basis))


def upgraded_renames(records: list[Fields]) -> list[Fields]:
    """Format 2 stored a rename without the column's id, which is the name that the chain of renames began with."""
    earlier = {new: former for former, new in sorted(each["renamed"] for each in records if "column" not in each)}

    def first_name(name: str) -> str:
        chain = [name]
        while (name := earlier.get(name, "")) and name not in chain:
            chain.append(name)
        # A column that was renamed back has no first name.
        return min(chain[chain.index(name) :]) if name else chain[-1]

    return [{"column": first_name(each["renamed"][0])} | each for each in records]


def upgraded_erasure(content: Fields, assign_ids: Callable[[list[str]], dict[str, str]]) -> Fields:
    """Format 2 had no masks, and named the keys' columns as a file of rows from that time does."""
    if "mask" in content:
        return content
    ids = assign_ids([name for keys in content["keys"] for name in keys["columns"]])
    listed = [keys | {"column_ids": [ids[name] for name in keys["columns"]]} for keys in content["keys"]]
    return content | {"mask": None, "keys": [keys for keys in listed if keys["sha256"]]}


def _from_format_1(fields: Fields, log: DeltaLog) -> None:
    # Only the log had the high-water mark, and another program's checkpoint may have dropped it there.
    if column := fields["identity"].get("surrogate_key"):
        known = log.transaction(HIGH_WATER_MARK) or log.search_entries(HIGH_WATER_MARK)[0]
        fields["surrogate_mark"] = known or max([0, *log.maxima(column)])


def _from_format_2(fields: Fields, log: DeltaLog) -> None:
    if fields["identity"]:
        fields["identity"].setdefault("first_version", "first_seen")
    _wrap_hashes(fields)
    fields["high_water_mark"] = fields.pop("surrogate_mark", None) or 0
    # The ids stay empty, as in a table's first state. `Snapshot` then works them out from the log and the renames.


def _wrap_hashes(fields: Fields) -> None:
    """Format 2 stored hashes in place of inputs. Each is kept until `former_inputs.py` can recognise it."""
    hashed, basis, listing = fields.pop("inputs"), fields.pop("basis", None), fields.pop("listing", None)
    inputs = _as_inputs(hashed, basis) | {"source": listing}
    if ":" in (listing or ""):
        # The listing of an `append` table with logic was the hashes of its code and of the variables.
        inputs |= {"source": None, "former_hash": listing}
    elif hashed and fields["identity"].get("strategy") == "append":
        # Only a quarantine table had such a hash, of the rows that it last took in.
        inputs = {"source": hashed}
    fields["inputs"], fields["day_inputs"] = inputs, [{}]
    for day in fields["days"].values():
        day["inputs"] = [0, day["inputs"]]


def _as_inputs(hashed: str | None, basis: Fields | None) -> Fields:
    basis = basis or {"parents": {}}
    parents = [{"id": "", "name": name, "data_version": version} for name, version in basis["parents"].items()]
    return basis | {"parents": parents, "former_hash": hashed, "is_conclusive": bool(hashed)}


# By the format that a step starts from.
_STEPS: dict[int, Callable[[Fields, DeltaLog], None]] = {1: _from_format_1, 2: _from_format_2}
