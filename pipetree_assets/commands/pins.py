"""Gives a published state a name, under which `maintain` keeps it."""

from collections.abc import Iterator
from dataclasses import replace

from pipetree_assets.errors import UsageError, WarehouseError
from pipetree_assets.table.published.model import PublishedState
from pipetree_assets.table.published.opening import require_files
from pipetree_assets.table.published.past import PIN_NAME, pinned_state, state_as_of
from pipetree_assets.table.published.store import keep_first_state, published_state, stored_state
from pipetree_assets.table.run_log import append_to_run_log
from pipetree_assets.table.state.model import new_token
from pipetree_assets.table.warehouse import Warehouse


def add_pin(warehouse: Warehouse, name: str, as_of: str | None) -> PublishedState:
    """Gives the state that the pin keeps."""
    if not PIN_NAME.fullmatch(name):
        raise UsageError(
            f"`{name}` can't name a pin. Start with a letter, which tells it from a time or a run, and go on with at "
            "most 99 letters, digits, `_`, `-` or `.`."
        )
    if not published_state(warehouse).tables:
        raise WarehouseError(f"Nothing has been published in {warehouse.root}. Run the pipeline first.")
    keep_first_state(warehouse)
    past = None if as_of is None else _readable(warehouse, state_as_of(warehouse, as_of))

    def move(state: PublishedState) -> PublishedState:
        if name in state.pins:
            raise UsageError(f"There is a pin `{name}` already. To move it, first run `pipetree pin {name} --remove`.")
        return replace(state, pins={**state.pins, name: (past or state).number})

    return pinned_state(warehouse, append_to_run_log(warehouse, [], new_token(), move), name)


def remove_pin(warehouse: Warehouse, name: str) -> None:
    def move(state: PublishedState) -> PublishedState:
        if name not in state.pins:
            # This raises, with the advice.
            pinned_state(warehouse, state, name)
        return replace(state, pins={other: number for other, number in state.pins.items() if other != name})

    append_to_run_log(warehouse, [], new_token(), move)


def list_pins(warehouse: Warehouse) -> Iterator[tuple[str, str]]:
    """Gives each pin's name with a description, the oldest state first."""
    present = published_state(warehouse)
    standing = {table.id for table in present.tables.values()}
    for name, number in sorted(present.pins.items(), key=lambda pin: pin[::-1]):
        if state := stored_state(warehouse, number):
            yield name, f"{sum(table.id in standing for table in state.tables.values())} table(s), {state.origin}"
        else:
            yield name, "its file is lost"


def _readable(warehouse: Warehouse, state: PublishedState) -> PublishedState:
    for fqn, present in published_state(warehouse).tables.items():
        if wanted := state.version_of(present.id):
            require_files(warehouse.open(fqn, starting_over=True), wanted)
    return state
