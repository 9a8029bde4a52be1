"""Plans an erasure for a whole warehouse, and says what it leaves."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pipetree_assets.commands.alteration import Alteration
from pipetree_assets.commands.erasing.following import Follower, Trail
from pipetree_assets.commands.erasing.keys import AskedKeys
from pipetree_assets.commands.erasing.masking import lasting_mask, require_maskable
from pipetree_assets.commands.erasing.run_log import Samples, whole_words
from pipetree_assets.commands.erasing.table import erasure_of
from pipetree_assets.config.column_names import folded
from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.errors import UsageError, WarehouseError, did_you_mean
from pipetree_assets.graph.walking import reachable
from pipetree_assets.pipeline.refresh.lag import children_behind
from pipetree_assets.pipeline.run import Run
from pipetree_assets.sources.databases.log.landed import LandedFiles
from pipetree_assets.table.erasing.hashes import Keys
from pipetree_assets.table.erasing.key_columns import column_id
from pipetree_assets.table.erasing.rewrite import rewrite_run_log
from pipetree_assets.table.erasing.search import has_key_columns
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.upkeep.moving import heir_of
from pipetree_assets.table.warehouse import QUARANTINE
from pipetree_assets.targets.sending import what_stays_in_targets


@dataclass(frozen=True)
class Erasure:
    alterations: list[Alteration]
    # What the user must know to finish the job, one sentence each.
    remarks: list[str]
    samples: Samples

    def finish(self, run: Run) -> int:
        """Clears what lies outside the altered tables, and counts the run log's rows that lost a sample."""
        warehouse = run.platform.warehouse
        # What a killed run has staged is under slot names, so nobody can search it.
        for fqn in sorted(self.samples.tables):
            with warehouse.turn(fqn):
                warehouse.staging_folder(fqn).delete()
                # What a log has landed is the server's text, and goes whole.
                _landed(run, fqn).delete_all_but_unread()
        warehouse.dry_runs.delete()
        return rewrite_run_log(warehouse, self.samples.removed_from)


def open_tables(run: Run) -> dict[str, Snapshot]:
    """Opens every table that the file declares or the warehouse holds, and that can be read."""
    warehouse, tables = run.platform.warehouse, {}
    for fqn in sorted(_known_names(run)):
        with suppress(WarehouseError):
            tables[fqn] = warehouse.open(run.graph.pipeline.tables.get(fqn, fqn), starting_over=True)
    return tables


def column_names(tables: Mapping[str, Snapshot]) -> set[str]:
    return {folded(name) for table in tables.values() for name in table.columns.all_names}


def plan_erase(
    run: Run,
    stored: Mapping[str, Snapshot],
    selected: Sequence[str],
    asked: AskedKeys,
    *,
    undeclared: bool,
    masks: bool,
) -> Erasure:
    graph, declared = run.graph, run.graph.pipeline.tables
    tables = {fqn: declared[fqn] for fqn in selected}
    if undeclared:
        tables |= {fqn: _as_it_was_built(stored[fqn]) for fqn in stored.keys() - declared if stored[fqn].has_state}
    trails = Follower(graph, run.platform.warehouse, stored, asked, masks).trails(tables)
    for name, wanted in asked.by_table.items():
        _require_columns([trail for fqn, trail in trails.items() if name in (None, fqn)], stored, wanted)
    unbuilt = {fqn for fqn, trail in trails.items() if trail.given and not trail.search.main.exists}
    concerned = {fqn: trail for fqn, trail in trails.items() if trail.found.is_judged or fqn in unbuilt}
    if masks:
        require_maskable(concerned)
    _require_no_child_behind(run, concerned)
    if unread := [fqn for fqn in concerned if fqn in declared and _landed(run, fqn).has_unread]:
        raise WarehouseError(
            f"Changes from a database's log are waiting for {', '.join(unread)}, and may hold the keys, so nothing "
            f"was erased. First run: pipetree run --select {','.join(unread)}"
        )
    below = reachable({child for fqn in concerned.keys() & declared for child in graph.children[fqn]}, graph.children)
    remarks = list(_remarks(run, stored, trails, concerned, asked.all, {*below}))
    samples = Samples({*concerned, *below}, whole_words(asked.all), column_names(stored), {*stored})
    # Children go first: only while a parent has the rows can a repeat of a killed command follow them.
    alterations = [
        erasure_of(run, trail, lasting_mask(graph, trail, concerned) if masks else None)
        for trail in sorted(concerned.values(), key=lambda trail: -graph.depth.get(trail.table.fqn, 0))
    ]
    return Erasure(alterations, remarks, samples)


def _remarks(
    run: Run,
    stored: Mapping[str, Snapshot],
    trails: Mapping[str, Trail],
    concerned: Mapping[str, Trail],
    keys: Keys,
    below: set[str],
) -> Iterator[str]:
    tables = run.graph.pipeline.tables
    matched = {key for trail in concerned.values() for texts in trail.found.matched.values() for key in texts}
    asked = {key for texts in keys.values() for key in texts}
    if unmatched := len(asked - matched):
        yield f"{unmatched} of {len(asked)} key(s) match no row."
    left = {fqn for fqn, table in stored.items() if _has_unsought_columns(table, keys, trails.get(fqn))}
    unjudged = trails.keys() - concerned.keys()
    unselected = {child for fqn in concerned for child in run.graph.children.get(fqn, ())} - trails.keys() - left
    derived = below - concerned.keys() - left - unselected
    lists = {
        "Not selected, though they have the column: {}.": left & tables.keys(),
        "Not in the pipeline file, though they have the column: {}. --undeclared erases from those that pipetree "
        "wrote.": left - tables.keys(),
        "Not searched, as they can't be read: {}.": _known_names(run) - stored.keys(),
        "Not selected, though keys might be followed into them, which can't be done afterwards: {}.": unselected,
        "Not judged, as they are derived from these tables and lack the column: {}. Their next run works without the "
        "erased rows, but their past stays, and a table that merges or appends keeps its rows. If they hold such "
        "values, erase by a column of theirs.": derived,
        "These keep their old days, by ignore_changes, until a run in mode full: {}.": {
            fqn for fqn in derived if tables[fqn].ignore_changes
        },
        "Not judged, as they lack the keys' columns and their `pii` columns lack the values: {}.": {
            fqn for fqn in unjudged - derived if trails[fqn].table.is_pii(None)
        },
    }
    yield from (sentence.format(", ".join(sorted(names))) for sentence, names in lists.items() if names)
    yield from (f"{fqn}: {doubt}." for fqn in sorted(unjudged) for doubt in trails[fqn].doubts)
    yield from what_stays_in_targets(run)
    yield "Sources, backups, a store's own old versions of files, sent mail and Dagster's own logs are not touched."


def _require_no_child_behind(run: Run, concerned: Mapping[str, Trail]) -> None:
    graph, warehouse = run.graph, run.platform.warehouse
    for fqn, main in ((fqn, trail.found.main) for fqn, trail in concerned.items() if trail.found.main.holds_any):
        if behind := children_behind(graph, warehouse, main.stored, erasures_count=False):
            # A child can't read a table whose rename is pending.
            due = [fqn, *behind] if main.stored.fqn != fqn else behind
            raise WarehouseError(
                f"Erasing removes the past of {fqn}, whose last changes are still due to {', '.join(behind)}, so "
                f"nothing was erased. First run: pipetree run --select {','.join(due)}"
            )


def _landed(run: Run, fqn: str) -> LandedFiles:
    """A table that no run builds from the log any more will read none of its files."""
    table = run.graph.pipeline.tables.get(fqn)
    memory = run.open(fqn, starting_over=True).state.source if table and table.captures_log else {}
    return LandedFiles(run.platform.warehouse.root, fqn, memory)


def _require_columns(trails: Sequence[Trail], stored: Mapping[str, Snapshot], keys: Keys) -> None:
    """A slip in one name must not pass for an erasure that found nothing."""
    for names in keys:
        if not any(_knows(trail, trail.search.ids_of(names)) for trail in trails):
            known = column_names(stored)
            advice = did_you_mean(next((name for name in names if name not in known), ""), known)
            raise UsageError(
                f"None of the selected tables has {' together with '.join(f'`{name}`' for name in names)} as a "
                f"column of a simple type, so nothing was erased.{advice}"
            )


def _knows(trail: Trail, ids: tuple[str, ...]) -> bool:
    """Says whether the table has the columns, or once had them."""
    is_only_in_the_past = trail.found.holds_any and len(trail.found.search.keys) == 1
    was_erased_by = any(hashes.column_ids == ids for hashes in trail.search.main.erasures.hashes)
    return trail.search.has_columns([ids]) or is_only_in_the_past or was_erased_by


def _has_unsought_columns(stored: Snapshot, keys: Keys, trail: Trail | None) -> bool:
    wanted = {tuple(column_id(stored.columns, name) for name in names) for names in keys}
    return has_key_columns(stored, wanted.difference(trail.found.search.keys if trail else ()), stored.columns)


def _known_names(run: Run) -> set[str]:
    """A table whose rename is pending counts under its new name."""
    root, declared = run.platform.warehouse.root, run.graph.pipeline.tables
    schemas = (name for name in root.children()[0] if name != "_meta")
    names = {
        f"{schema}.{name}".removesuffix(QUARANTINE) for schema in schemas for name in (root / schema).children()[0]
    }
    return {name for name in names if not heir_of(name, declared.values())} | declared.keys()


def _as_it_was_built(stored: Snapshot) -> Table:
    state, (schema, _, name) = stored.state, stored.fqn.partition(".")
    return Table.model_construct(
        layer=schema,
        table_schema=schema,
        name=name,
        strategy=Strategy(state.identity.get("strategy", Strategy.APPEND)),
        business_key=state.identity.get("business_key", []),
        partition_by=stored.partition_by,
        derived_pii=frozenset(state.pii),
    )
