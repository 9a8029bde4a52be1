"""Keeps the days that Dagster shows as materialized equal to those that the table has."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.metadata import URI, day_metadata
from pipetree_assets.pipeline.plan import Plan
from pipetree_assets.table.transaction import Transaction


class PartitionEvents:
    """Dagster marks the days that a run was asked for, all or none. We mark the others."""

    def __init__(self, context: dg.OpExecutionContext, days: dg.PartitionsDefinition, plan: Plan) -> None:
        self._context, self._days, self._plan = context, days, plan
        self._present = plan.state.days.keys()
        self._asked = set(context.partition_keys) if context.has_partitions else set()

    @property
    def lacks_an_asked_day(self) -> bool:
        """If the table lacks a day that the run was asked for, Dagster must record none as materialized."""
        return not self._asked <= self._present

    def log(self, built: list[str], written: Transaction, table_metadata: Mapping[str, Any]) -> None:
        """Call this after the commit."""
        context, of_day = self._context, day_metadata(self._plan, written)
        # Days may be unmarked that were built under a former name, or by a run that Dagster did not record.
        unmarked = self._present - self._wipe_removed_days()
        ours = {*built, *unmarked, *self._asked} & self._present
        if not self.lacks_an_asked_day:
            ours -= self._asked
            for day in self._asked:
                dg.AssetExecutionContext.get().add_asset_metadata(of_day[day], partition_key=day)
        brief = {name: table_metadata[name] for name in ("execution_id", URI)}
        for day in sorted(filter(self._days.has_partition_key, ours)):
            # Where Dagster records nothing for the table as a whole, its days have to say it all.
            shared = table_metadata if self.lacks_an_asked_day else brief
            tags = {"dagster/data_version": self._plan.state.data_version}
            context.log_event(
                dg.AssetMaterialization(context.asset_key, metadata={**shared, **of_day[day]}, partition=day, tags=tags)
            )

    def _wipe_removed_days(self) -> set[str]:
        """Gives the days that are still marked."""
        instance, key = self._context.instance, self._context.asset_key
        marked = private.materialized_days(instance, key)
        removed = marked - self._present
        if not removed or self._is_of_other_warehouse(removed) or private.wipe_days(instance, key, removed):
            return marked
        self._context.log.info(
            f"The table lacks {len(removed)} day(s) that Dagster shows. Dagster can't forget single days, so the "
            "asset's events are wiped and its other days are marked again."
        )
        instance.wipe_assets([key])
        return set()

    def _is_of_other_warehouse(self, days: set[str]) -> bool:
        """A trial run in a scratch warehouse must not wipe what Dagster knows of the real one."""
        wanted = dg.AssetRecordsFilter(self._context.asset_key, asset_partitions=sorted(days))
        events = (
            record.asset_materialization for record in self._context.instance.fetch_materializations(wanted, 1).records
        )
        places = {event.metadata[URI].value for event in events if event and URI in event.metadata}
        return bool(places - {self._plan.attempt.stored.location.url})
