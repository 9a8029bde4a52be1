"""One type for each way of merging. This is the only place that chooses between them."""

from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.merge.strategies.append import Append
from pipetree_assets.merge.strategies.base import MergeStrategy
from pipetree_assets.merge.strategies.by_events import ByEvents
from pipetree_assets.merge.strategies.events.extracts import DatedExtracts
from pipetree_assets.merge.strategies.events.feed import Feed
from pipetree_assets.merge.strategies.from_log import AppendFromLog, LatestFromLog, VersionsFromLog
from pipetree_assets.merge.strategies.replace import Replace, ReplaceDays
from pipetree_assets.merge.strategies.scd1 import Scd1
from pipetree_assets.merge.strategies.scd2 import Scd2


def strategy_for(table: Table) -> MergeStrategy:
    match table.strategy, "log" if table.captures_log else table.merge.history:
        case Strategy.APPEND, "log":
            return AppendFromLog(table)
        case Strategy.SCD1, "log":
            return LatestFromLog(table)
        case Strategy.SCD2, "log":
            return VersionsFromLog(table)
        case Strategy.APPEND, _:
            return Append(table)
        case Strategy.REPLACE, _:
            return ReplaceDays(table) if table.partition_by else Replace(table)
        case _, "sequence":
            return ByEvents(table, Feed())
        case _, "dated":
            return ByEvents(table, DatedExtracts())
        case Strategy.SCD1, _:
            return Scd1(table)
        case Strategy.SCD2, _:
            return Scd2(table)
    raise ValueError(f"{table.fqn} is not stored")
