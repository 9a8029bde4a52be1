"""CSV has no types, so an import asks the table's source or logic which ones its next batch will have.

Guessed types would make that batch look changed: the text `1.50` is not the double 1.5, nor is the float 0.1 the
double 0.1.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa
from pyspark.sql import types as T

from pipetree_assets import merge
from pipetree_assets.config.type_names import arrow_type, simple_type
from pipetree_assets.engine.sql_text import any_of
from pipetree_assets.errors import PipetreeError
from pipetree_assets.merge.sql.frames import has_rows
from pipetree_assets.pipeline.attempt import open_attempt
from pipetree_assets.pipeline.reading import read
from pipetree_assets.pipeline.run import Run
from pipetree_assets.pipeline.scope import Days, Nothing
from pipetree_assets.pipeline.survey import survey
from pipetree_assets.pipeline.upstream import Upstream


@dataclass(frozen=True)
class SourceTypes:
    # The simple types, by lower-case name: the source's own, and the table's where that differs.
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    # Some text is `''`, so that must not be read as NULL.
    has_empty_text: bool = False
    # For each column that `column_names: safe` renames: its name in the source.
    names: Mapping[str, str] = field(default_factory=dict)
    # Why nothing is known.
    failure: str | None = None


def ask_source(run: Run, target: merge.Target) -> SourceTypes:
    """Reads the batch as a dry run does. A source that can't be read is no error, as history may move in first."""
    try:
        with (
            open_attempt(replace(run, dry_run=True, init=True), target.table, 1) as attempt,
            attempt.classifying_errors(),
        ):
            upstream = Upstream(attempt)
            if isinstance(scope := survey(attempt, upstream), Nothing):
                return SourceTypes(failure="the source has no rows yet")
            if isinstance(scope, Days):
                # Of dated extracts, the last is enough.
                scope = Days(replace(scope.choice, build=dict(sorted(scope.choice.build.items())[-1:])))
            batch = read(attempt, upstream, target, scope).batch
            is_empty = [f"{column.slot} = ''" for column in batch.columns if column.type == T.StringType()]
            has_empty_text = has_rows(batch.frame.where(any_of(is_empty)))
    except PipetreeError as error:
        return SourceTypes(failure=f"the source can't be read ({str(error).partition('. ')[0]})")
    types: dict[str, pa.DataType] = {}
    for column in batch.columns:
        # A nested or untyped column has no spelling in CSV.
        with suppress(ValueError):
            kind = arrow_type(simple_type(column.type.simpleString()))
            types |= {name.lower(): kind for name in (column.name, batch.source_names.get(column.name, column.name))}
    return SourceTypes(target.table.by_either_name(types), has_empty_text, batch.source_names)
