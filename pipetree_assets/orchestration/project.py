"""A loaded pipeline with what its caller adds to it. Assets, resources and sensors close over one."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dagster as dg

from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.logic.platform import Platform
from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.pipeline.request import RunRequest
from pipetree_assets.pipeline.run import Run
from pipetree_assets.report.difference import Difference
from pipetree_assets.results import RunDigest, TableResult
from pipetree_assets.sources.secrets import Secrets
from pipetree_assets.table.state.model import fingerprint

IO_MANAGER = "pipetree_io_manager"
RUN = "pipetree_run"
# Run tags: the tags that were asked for, comma-separated, and the selection in words.
RUN_TAGS = "pipetree/tags"
SELECTION = "pipetree/selection"
_SCHEDULED_BY_NAME = {"hourly": "0 * * * *", "daily": "0 2 * * *", "weekly": "0 2 * * 1", "monthly": "0 2 1 * *"}
_UNDER_WAY = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


@dataclass
class Caller:
    """`run_pipeline`, when it is the one that started the run."""

    request: RunRequest
    verbose: bool
    on_result: Callable[[TableResult], None]
    on_warning: Callable[[str], None]
    # With `--diff`, the run fills this.
    differences: dict[str, Difference] | None
    # With `--watch`, this has the secrets that outlast a round. Once it is cancelled, the round ends as after Ctrl-C.
    watching: Run | None = None
    digest: RunDigest | None = None


@dataclass(frozen=True)
class Project:
    graph: Graph
    secret_resolver: Callable[[str], str] | None = None
    credential: Any = None
    adjust_spec: Callable[[dg.AssetSpec], dg.AssetSpec] | None = None
    caller: Caller | None = None

    def secrets(self, platform: Platform) -> Secrets:
        if self.watching:
            return self.watching.secrets
        return Secrets(self.secret_resolver, self.credential, platform.redact)

    @property
    def watching(self) -> Run | None:
        return self.caller.watching if self.caller else None

    @cached_property
    def op_names(self) -> dict[str, str]:
        return dagster_names((fqn, fqn.replace(".", "__")) for fqn in self.graph.pipeline.runnable)

    @cached_property
    def tagged(self) -> dict[str, list[str]]:
        """Returns the tables of each tag."""
        found: dict[str, list[str]] = {}
        for fqn, table in self.graph.pipeline.tables.items():
            for tag in table.tags:
                found.setdefault(tag, []).append(fqn)
        return dict(sorted(found.items()))

    @cached_property
    def crons(self) -> dict[str, str]:
        """Returns the cron string of each scheduled tag."""
        crons = _SCHEDULED_BY_NAME | self.graph.pipeline.defaults.schedules
        return {tag: crons[tag] for tag in self.tagged if tag in crons}

    def tables_of_run(self, instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[str]:
        """Returns the tables that the run is to build."""
        return sorted(set(filter(None, map(self.table_of_step, private.planned_steps(instance, run)))))

    def runs_under_way(self, instance: dg.DagsterInstance, tables: Iterable[str]) -> list[str]:
        """Names the runs that build any of these tables, whoever started them."""
        runs = (record.dagster_run for record in instance.get_run_records(dg.RunsFilter(statuses=_UNDER_WAY)))
        wanted = set(tables)
        return [f"run {run.run_id[:8]}" for run in runs if wanted.intersection(self.tables_of_run(instance, run))]

    def table_of_step(self, step_key: str | None) -> str | None:
        return self._tables_by_op.get((step_key or "").partition(".")[0])

    @cached_property
    def _tables_by_op(self) -> dict[str, str]:
        return {name: fqn for fqn, name in self.op_names.items()}


def dagster_names(wanted: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Names of letters, digits and `_`, by key. Where names would collide, those that had to change get a suffix."""
    given = dict(wanted)
    plain = {key: re.sub(r"\W", "_", name, flags=re.ASCII) for key, name in given.items()}
    uses, exact_uses = Counter(plain.values()), Counter(given.values())
    return {
        key: name
        if uses[name] == 1 or (given[key], exact_uses[name]) == (name, 1)
        else f"{name}_{fingerprint(key)[:6]}"
        for key, name in plain.items()
    }
