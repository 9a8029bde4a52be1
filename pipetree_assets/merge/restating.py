"""A table's columns without any batch, for the writes that only restate what is stored."""

from pipetree_assets.config.by_name import spellings
from pipetree_assets.merge.schema.layout import Field, Layout
from pipetree_assets.merge.sql.work_columns import AUDIT, HISTORY
from pipetree_assets.merge.target import Target
from pipetree_assets.results import Findings


def stored_layout(target: Target) -> Layout:
    """Gives the columns as they are stored, under today's names."""
    schema, key = target.schema, target.state.identity["surrogate_key"]
    surrogate = spellings(schema.names).get(key or "")
    own = [column for column in schema if column.name not in {*AUDIT, *HISTORY, surrogate}]
    fields = [Field(place, column.name, column.dataType, column.dataType, None) for place, column in enumerate(own)]
    validity = schema["_valid_from"].dataType if "_valid_from" in schema.names else None
    return Layout(target.table, fields, surrogate, validity, target.is_renaming, schema, {}, Findings())
