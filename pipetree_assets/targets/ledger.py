"""The target's own record of the copies that it holds: the table `_pipetree.copies`."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from pipetree_assets.config.targets import LEDGER_SCHEMA
from pipetree_assets.errors import TargetError
from pipetree_assets.targets.database import TargetDatabase, literal
from pipetree_assets.targets.layout import CopyLayout

LEDGER = f"{LEDGER_SCHEMA}.copies"
_FORMAT = 1
_COLUMNS = {
    "name": "text",
    "warehouse": "text",
    "place": "text",
    "system": "text",
    "table_id": "text",
    "version": "bigint",
    "data_version": "text",
    "inputs": "text",
    "row_count": "bigint",
    "definition": "text",
    "object_id": "text",
    "layout": "text",
    "format": "integer",
}


@dataclass(frozen=True)
class LedgerEntry:
    """One row of the ledger."""

    name: str
    # Who sent it: the warehouse's id and place, and the pipeline file's name for the target.
    warehouse: str
    place: str
    system: str
    # A view has an empty id and no version.
    table_id: str
    version: int | None
    # Empty for a copy that has been emptied.
    data_version: str
    # The stored tables that the rows came from, each with a fingerprint of its data version.
    inputs: dict[str, str]
    row_count: int
    # A fingerprint of all that the layout was made from.
    definition: str
    object_id: str
    layout: CopyLayout


def read_ledger(database: TargetDatabase) -> list[LedgerEntry]:
    if LEDGER not in database.objects([LEDGER_SCHEMA]):
        return []
    entries = []
    for row in database.fetch(f"SELECT {', '.join(_COLUMNS)} FROM {database.qualified(LEDGER)} ORDER BY name"):
        fields = dict(zip(_COLUMNS, row, strict=True))
        if fields.pop("format") > _FORMAT:
            raise TargetError("A later release of pipetree-assets has published to it. Upgrade this one.")
        layout, inputs = CopyLayout.of(json.loads(fields.pop("layout"))), json.loads(fields.pop("inputs"))
        entries.append(LedgerEntry(**fields, layout=layout, inputs=inputs))
    return entries


def write_ledger(database: TargetDatabase, former_names: Iterable[str], entries: list[LedgerEntry]) -> None:
    """Replaces the rows of those names, and of the entries' own."""
    ledger = database.qualified(LEDGER)
    if LEDGER not in database.objects([LEDGER_SCHEMA]):
        database.create_schemas([LEDGER_SCHEMA])
        columns = ", ".join(f"{name} {kind}" for name, kind in _COLUMNS.items())
        database.execute(f"CREATE TABLE {ledger} ({columns}, sent_at timestamptz DEFAULT now(), PRIMARY KEY (name))")
    if names := [*former_names, *(entry.name for entry in entries)]:
        database.execute(f"DELETE FROM {ledger} WHERE name IN ({', '.join(map(literal, names))})")
    for entry in entries:
        as_json = {"layout": json.dumps(asdict(entry.layout)), "inputs": json.dumps(entry.inputs)}
        fields: dict[str, Any] = vars(entry) | as_json | {"format": _FORMAT}
        values = ", ".join(literal(fields[name]) for name in _COLUMNS)
        database.execute(f"INSERT INTO {ledger} ({', '.join(_COLUMNS)}) VALUES ({values})")
