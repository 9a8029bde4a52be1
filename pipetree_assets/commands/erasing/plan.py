"""Plans an erasure for a whole warehouse, and says what it leaves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pipetree_assets.commands.alteration import Alteration
from pipetree_assets.commands.erasing.keys import AskedKeys
from pipetree_assets.commands.erasing.run_log import Samples, erase_from_run_log, whole_words
from pipetree_assets.commands.erasing.search import Searched, has_key_columns, search_table
from pipetree_assets.commands.erasing.table import erasure_of
from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.errors import UsageError, WarehouseError, did_you_mean
from pipetree_assets.graph.walking import reachable
from pipetree_assets.pipeline.refresh.lag import children_behind
from pipetree_assets.pipeline.run import Run
from pipetree_assets.table.erasures import Keys, folded
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.warehouse import QUARANTINE, Warehouse


@dataclass(frozen=True)
class Erasure:
    alterations: list[Alteration]
    # What the user must know to finish the job, one sentence each.
    remarks: list[str]
    samples: Samples

    def finish(self, run: Run) -> int:
        """After the alterations: clears what lies outside the tables. Counts the run log's rows that lost a sample."""
        warehouse = run.platform.warehouse
        # What a killed run has staged is under slot names, so nobody can search it.
        for fqn in sorted(self.samples.tables):
            with warehouse.turn(fqn):
                warehouse.staging_folder(fqn).delete()
        warehouse.dry_runs.delete()
        return erase_from_run_log(warehouse, self.samples)


def open_tables(run: Run) -> dict[str, Snapshot]:
    """Every table that the file declares or the warehouse holds, and can be read."""
    warehouse, tables = run.platform.warehouse, {}
    for fqn in sorted({*run.graph.pipeline.tables, *_stored_names(warehouse)}):
        try:
            tables[fqn] = warehouse.open(fqn, starting_over=True)
        except WarehouseError:
            continue
    return tables


def column_names(tables: Mapping[str, Snapshot]) -> set[str]:
    return {folded(field["name"]) for table in tables.values() for field in table.log.schema["fields"]}


def plan_erase(
    run: Run, stored: Mapping[str, Snapshot], selected: Sequence[str], asked: AskedKeys, *, undeclared: bool
) -> Erasure:
    graph, warehouse = run.graph, run.platform.warehouse
    tables = {fqn: graph.pipeline.tables[fqn] for fqn in selected}
    others = _stored_names(warehouse) - graph.pipeline.tables.keys()
    # A table that the next run will carry over is still under its former name.
    for table in list(tables.values()):
        if (former := table.renamed_from) and former in others:
            tables[former] = table.model_copy(update=_name_parts(former))
    if undeclared:
        ours = (fqn for fqn in sorted(others - tables.keys()) if fqn in stored and stored[fqn].has_state)
        tables |= {fqn: _as_it_was_built(stored[fqn]) for fqn in ours}
    heirs = {table.renamed_from: fqn for fqn, table in graph.pipeline.tables.items()}
    keys, own = asked.all, {fqn: asked.of(heirs.get(fqn, fqn)) for fqn in tables}
    searched = {fqn: search_table(warehouse, table, own[fqn]) for fqn, table in tables.items() if own[fqn]}
    for name, wanted in asked.by_table.items():
        _require_columns(
            [each for fqn, each in searched.items() if name in (None, heirs.get(fqn, fqn))], stored, wanted
        )
    concerned = {fqn: found for fqn, found in searched.items() if found.is_judged or not found.main.stored.log.delta}
    _require_no_child_behind(run, concerned)
    declared = concerned.keys() & graph.pipeline.tables.keys()
    below = reachable({child for fqn in declared for child in graph.children[fqn]}, graph.children)
    unsought = {fqn: {columns: keys[columns] for columns in keys.keys() - own.get(fqn, {}).keys()} for fqn in stored}
    left = {fqn: table for fqn, table in stored.items() if _has_columns(run, table, unsought[fqn])}
    unread = (others | graph.pipeline.tables.keys()) - stored.keys()
    remarks = list(_remarks(run, concerned, keys, {*left}, {*below} - concerned.keys() - left.keys(), unread))
    samples = Samples({*concerned, *below}, whole_words(keys), column_names(stored), {*stored})
    return Erasure([erasure_of(run, found) for found in concerned.values()], remarks, samples)


def _remarks(
    run: Run, concerned: Mapping[str, Searched], keys: Keys, left: set[str], derived: set[str], unread: set[str]
) -> Iterator[str]:
    tables = run.graph.pipeline.tables
    matched = {key for found in concerned.values() for key in found.matched}
    asked = {key for texts in keys.values() for key in texts}
    if unmatched := len(asked - matched):
        yield f"{unmatched} of {len(asked)} key(s) match no row."
    lists = {
        "Not selected, though they have the column: {}.": left & tables.keys(),
        "Not in the pipeline file, though they have the column: {}. --undeclared erases from those that pipetree "
        "wrote.": left - tables.keys(),
        "Not searched, as they can't be read: {}.": unread,
        "Not judged, as they are derived from these tables and lack the column: {}. Their next run works without the "
        "erased rows, but their past stays, and a table that merges or appends keeps its rows. If they hold such "
        "values, erase by a column of theirs.": derived,
        "These keep their old days, by ignore_changes, until a run in mode full: {}.": {
            fqn for fqn in derived if tables[fqn].ignore_changes
        },
    }
    yield from (sentence.format(", ".join(sorted(names))) for sentence, names in lists.items() if names)
    yield "Sources, backups, a store's own old versions of files, sent mail and Dagster's own logs are not touched."


def _require_no_child_behind(run: Run, concerned: Mapping[str, Searched]) -> None:
    graph, warehouse = run.graph, run.platform.warehouse
    for fqn, main in ((fqn, found.main) for fqn, found in concerned.items() if found.main.holds_any):
        if behind := children_behind(graph, warehouse, main.stored, erasures_count=False):
            heirs = [table.fqn for table in graph.pipeline.tables.values() if table.renamed_from == fqn]
            raise WarehouseError(
                f"Erasing removes the past of {fqn}, whose last changes are still due to {', '.join(behind)}, so "
                f"nothing was erased. First run: pipetree run --select {','.join([*heirs, *behind])}"
            )


def _require_columns(searched: Sequence[Searched], stored: Mapping[str, Snapshot], keys: Keys) -> None:
    """A slip in one name must not pass for an erasure that found nothing."""
    for columns, texts in keys.items():
        if not any(_knows(found, {columns: texts}) for found in searched):
            known = column_names(stored)
            advice = did_you_mean(next((name for name in columns if name not in known), ""), known)
            raise UsageError(
                f"None of the selected tables has {' together with '.join(f'`{name}`' for name in columns)} as a "
                f"column of a simple type, so nothing was erased.{advice}"
            )


def _knows(found: Searched, keys: Keys) -> bool:
    """Whether the table has the columns, or once had them."""
    erasures = found.main.stored.erasures
    names = found.main.stored.column_names(found.table)
    if any(has_key_columns(holding.stored, keys, names) for holding in (found.main, found.quarantine)):
        return True
    is_only_in_the_past = found.holds_any and len(found.search.keys) == 1
    return is_only_in_the_past or any(hashes.columns in keys for hashes in erasures.hashes)


def _has_columns(run: Run, stored: Snapshot, keys: Keys) -> bool:
    table = run.graph.pipeline.tables.get(stored.fqn) or _as_it_was_built(stored)
    return has_key_columns(stored, keys, stored.column_names(table))


def _stored_names(warehouse: Warehouse) -> set[str]:
    schemas = (name for name in warehouse.root.children()[0] if name != "_meta")
    names = (f"{schema}.{name}" for schema in schemas for name in (warehouse.root / schema).children()[0])
    return {name.removesuffix(QUARANTINE) for name in names}


def _as_it_was_built(stored: Snapshot) -> Table:
    strategy, parts = Strategy(stored.state.identity.get("strategy", Strategy.APPEND)), _name_parts(stored.fqn)
    return Table.model_construct(layer=parts["table_schema"], strategy=strategy, **parts)  # type: ignore[arg-type]


def _name_parts(fqn: str) -> dict[str, str]:
    schema, _, name = fqn.partition(".")
    return {"table_schema": schema, "name": name}
