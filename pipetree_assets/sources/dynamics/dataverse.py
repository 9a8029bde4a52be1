"""A Dataverse table, as Synapse Link describes and writes it."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from pipetree_assets.errors import SourceError, did_you_mean
from pipetree_assets.sources.base import ParquetFiles, ReadRequest
from pipetree_assets.sources.dynamics.metadata import read_document, schema_of, understood
from pipetree_assets.sources.dynamics.rows import Columns, Part, typed_batches, united
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.staging import stage
from pipetree_assets.storage import Location

HIGHEST_VERSION = 2**63 - 1
_SINK_TIME = "M/d/yyyy h:mm:ss a"
_MONTH_FIRST = ("", "en-us", "iv")


@dataclass(frozen=True)
class Entity:
    # As the export spells it.
    name: str
    schema: pa.Schema
    initial_sync_done: bool
    month_first: bool


def find_entity(folder: Location, name: str) -> Entity | None:
    """Looks in the folder's `model.json` and, as that may lack some tables, in the table's own."""
    for file in (folder / "model.json", folder / f"Microsoft.Athena.TrickleFeedService/{name.lower()}-model.json"):
        model = read_document(file)
        with understood(file):
            for entity in model.get("entities", []):
                if entity["name"].lower() == name.lower():
                    notes = {note["name"]: note.get("value") for note in entity.get("annotations") or []}
                    return Entity(
                        entity["name"],
                        schema_of(entity["attributes"], file),
                        notes.get("Athena:InitialSyncState", "Completed") == "Completed",
                        (model.get("culture") or "").lower() in _MONTH_FIRST,
                    )
    return None


def unknown_entity(root: Location, name: str) -> SourceError:
    file = root / "model.json"
    with understood(file):
        known = [entity["name"] for entity in read_document(file).get("entities", [])]
    if known:
        return SourceError(f"{file} lists no table `{name}`.{did_you_mean(name, known)}")
    return SourceError(
        f"{root} has no `model.json` that lists tables. `path` must name the export's container;"
        " for a folder of plain files, set `format`."
    )


def stage_parts(
    request: ReadRequest, options: FileOptions, parts: Sequence[Part], entities: Sequence[Entity]
) -> ParquetFiles:
    """`entities` are the table's descriptions, the newest last."""
    schema = united((entity.schema for entity in entities), options)
    if entities[-1].month_first and not options.timestamp_format:
        options = options.model_copy(update={"timestamp_format": _SINK_TIME})

    def finish(columns: Columns) -> pa.RecordBatch:
        return rank_deletes(pa.record_batch(list(columns.values()), schema))

    return stage(typed_batches(request, options, parts, schema, finish), schema, request.staging)


def rank_deletes(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A delete without a version would lose to every other row of its key, so it gets the highest there is."""
    places = {name.lower(): place for place, name in enumerate(batch.schema.names)}
    flag, version = places.get("isdelete", places.get("isdeleted")), places.get("versionnumber")
    if flag is None or version is None or batch[version].type != pa.int64():
        return batch
    deleted = pc.is_in(pc.ascii_lower(batch[flag].cast(pa.string())), pa.array(["true", "1"]))
    ranked = pc.if_else(pc.and_(deleted, batch[version].is_null()), HIGHEST_VERSION, batch[version])
    return batch.set_column(version, batch.schema.names[version], ranked)
