"""The loaded pipeline file as a whole, with its `systems` and `defaults`."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from pipetree_assets.config import values
from pipetree_assets.config.model import ColumnNames, SchemaPolicy, Table
from pipetree_assets.config.notifications import Notifications
from pipetree_assets.config.options import Section
from pipetree_assets.config.source_types import SOURCE_TYPES, SourceType
from pipetree_assets.config.values import Cron
from pipetree_assets.config.variables import Variables


@dataclass(frozen=True)
class System:
    name: str
    type: str
    # Every other key as written; `{secret: ...}` and `{env: ...}` are still dictionaries.
    options: dict[str, Any]
    # That of the file which declares it, where its paths start.
    folder: Path = Path()

    @property
    def source_type(self) -> SourceType:
        return SOURCE_TYPES[self.type]

    @property
    def delivers_once(self) -> bool:
        return self.source_type.delivers_once(self.options)

    @property
    def options_that_affect_rows(self) -> dict[str, Any]:
        return {key: value for key, value in self.options.items() if key not in self.source_type.connection_options}


class Defaults(Section):
    schema_policy: SchemaPolicy = Field(default=SchemaPolicy.EVOLVE, description="For tables that set none")
    column_names: ColumnNames = Field(default="keep", description="For tables that set none")
    deletion_vectors: bool | None = Field(default=None, description="For tables that do not say")
    templates: bool = Field(default=False, description="Render SQL files as Jinja, with `var()`, `ref()` and `macros/`")
    system_columns: list[str] = Field(
        default=[], description="Accepted and without effect: the audit columns are fixed"
    )
    schedules: dict[str, Cron] = Field(default={}, description="A cron string for each tag that is to be scheduled")
    timezone: values.TimeZone = Field(default="UTC", description="The time zone of all schedules, as `Europe/Berlin`")
    partition_start: values.Day = Field(
        default=date(2020, 1, 1), description="The first day that Dagster shows for partitioned tables"
    )


@dataclass(frozen=True)
class Pipeline:
    # Absolute.
    path: Path
    defaults: Defaults
    systems: dict[str, System]
    notifications: Notifications
    # Tables and views by full name, in name order.
    declared: dict[str, Table]
    variables: Variables
    # The pipeline file and those that it includes.
    files: frozenset[Path] = frozenset()

    @cached_property
    def tables(self) -> dict[str, Table]:
        """Returns the tables that are stored, which views are not."""
        return {fqn: table for fqn, table in self.declared.items() if not table.is_view}

    @cached_property
    def views(self) -> dict[str, Table]:
        return {fqn: table for fqn, table in self.declared.items() if table.is_view}

    @cached_property
    def runnable(self) -> dict[str, Table]:
        """Returns all that has a step in a run: the stored tables, and the views that have something to check."""
        return {fqn: table for fqn, table in self.declared.items() if not table.is_view or table.is_checked_view}

    @property
    def base_dir(self) -> Path:
        return self.path.parent

    def system_of(self, table: Table) -> System | None:
        """Returns None for a table with logic."""
        return self.systems.get(table.source.system) if table.source else None

    def is_listable(self, table: Table) -> bool:
        """Says whether the table has a source that shows, without being read, if it has something new."""
        system = self.system_of(table)
        return bool(system and system.source_type.is_listable)
