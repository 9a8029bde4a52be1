"""A run as it was asked for, checked before Dagster or an engine is imported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipetree_assets.errors import UsageError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.selection import guarded_tables, select_steps, split_values, stale_input_notes
from pipetree_assets.logic.settings import Settings, settle, settle_production
from pipetree_assets.partitions.options import RunOptions, parse_run_options

_FLAGS = {"select": "--select", "tags": "--tag", "exclude_tags": "--exclude-tag"}


@dataclass(frozen=True)
class RunRequest:
    graph: Graph
    # The tables to build, and the views to check.
    selected: list[str]
    views: list[str]
    tags: list[str]
    selection_text: str
    settings: Settings
    options: RunOptions
    init: bool
    max_workers: int
    dry_run: bool
    # The arguments of `select_tables`.
    selection: Mapping[str, Any]
    # Production's warehouse.
    defer: str | None
    # `--changed`. With it or with `defer`, `with_production` later narrows `selected` and fills in `deferred`.
    changed: bool
    accept_deletes: frozenset[str] = frozenset()
    deferred: frozenset[str] = frozenset()
    # With `changed`: the tables that are stored, but no longer declared as such.
    abandoned: Sequence[str] = ()

    @property
    def steps(self) -> list[str]:
        return sorted([*self.selected, *self.views])

    @property
    def warnings(self) -> list[str]:
        stale = stale_input_notes(self.graph, [*self.steps, *self.deferred])
        notes = [f"{fqn}: {note}" for fqn in self.steps for note in stale.get(fqn, [])]
        return [
            *self.graph.warnings,
            *notes,
            *(f"{fqn} is stored, but will no longer be built" for fqn in self.abandoned),
        ]


def make_request(
    graph: Graph,
    *,
    selection: Mapping[str, Any],
    place: Mapping[str, Any],
    init: bool,
    max_workers: int,
    dry_run: bool,
    run_options: Mapping[str, Any],
    defer: str | Path | None,
    changed: bool,
    accept_deletes: Sequence[str] = (),
) -> RunRequest:
    """`selection` has the arguments of `select_tables`, and `place` those of `settle`."""
    if max_workers < 1:
        raise UsageError(f"max_workers is a whole number from 1 up, not {max_workers}.")
    options = parse_run_options(run_options, init=init)
    lists = {name: [value] if isinstance(value := selection[name], str) else list(value or []) for name in _FLAGS}
    selection = {**selection, **lists}
    selected, views = select_steps(graph, **selection)
    words = [f"{flag} {','.join(split_values(lists[name]))}" for name, flag in _FLAGS.items() if lists[name]]
    words += [f"--{name.replace('_', '-')}" for name in ("with_dependents", "with_ancestors") if selection[name]]
    settings = settle(graph.pipeline.base_dir, **place)
    if defer and settings.catalog and not place["catalog"]:
        raise UsageError("With --defer, PIPETREE_CATALOG may be production's. Unset it, or name yours with --catalog.")
    return RunRequest(
        graph=graph,
        selected=selected,
        views=views,
        tags=split_values(lists["tags"]),
        selection_text=" ".join(words + ["--changed"] * changed) or "all tables",
        settings=settings,
        options=options,
        init=init,
        max_workers=max_workers,
        dry_run=dry_run,
        selection=selection,
        defer=None if defer is None else settle_production(settings, defer),
        changed=changed,
        accept_deletes=guarded_tables(graph, accept_deletes),
    )
