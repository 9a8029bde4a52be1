"""A table's `checks` and `freshness`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from pipetree_assets.config import values
from pipetree_assets.config.options import Section
from pipetree_assets.config.values import CheckName, Columns, Expression, Text


class Reference(Section):
    # The full name, once loaded.
    table: Text = Field(description="The table to look in. It becomes a parent")
    columns: dict[Text, Text] = Field(
        min_length=1, description="Each column here, and the column that it matches there"
    )


class Check(Section):
    name: CheckName = Field(description="Letters, digits and `_`; once per table")
    expect: Expression | None = Field(default=None, description="A Spark SQL condition that every row must meet")
    unique: Annotated[Columns, Field(min_length=1)] | None = Field(
        default=None, description="Columns whose values together must not repeat"
    )
    # A version of the table counts it by the list that the check is in.
    scope: Literal["batch", "table"] | None = Field(
        default=None,
        exclude=True,
        description="For `unique`: among the batch's rows, or the table's live rows as they would be. "
        "If left out, the table's, unless `on_fail` is `drop`",
    )
    # Absolute, once loaded. A version of the table counts the query, not its place.
    sql: Path | None = Field(
        default=None, exclude=True, description="A `.sql` file that gives the faulty rows of the table as it would be"
    )
    min_rows: int | None = Field(default=None, ge=0, description="The fewest rows that the batch may have")
    references: Reference | None = Field(default=None, description="A table in which every row must have a match")
    on_fail: Literal["fail", "warn", "drop"] = Field(
        default="fail", description="Fail the table, add a note, or move the batch's failing rows to quarantine"
    )

    @property
    def judges_table(self) -> bool:
        return self.sql is not None or self.scope == "table"


class Freshness(Section):
    warn_after: values.Duration | None = Field(default=None, description="The age that is worth a warning, as `26h`")
    fail_after: values.Duration | None = Field(default=None, description="The age that is a failure, as `3d`")
    column: Text | None = Field(
        default=None, description="The date or time whose newest value counts; else the last change of rows does"
    )
