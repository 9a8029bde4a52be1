"""Removes a table, declared or not, with its quarantine, its state and its place in a replication slot."""

from contextlib import suppress

from pipetree_assets.commands.alteration import Alteration
from pipetree_assets.commands.log_slots import describe_release, release_feeds
from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.errors import SelectionError, SourceError, TransientError, WarehouseError, did_you_mean
from pipetree_assets.pipeline.discarding import Discarded
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import Findings, row_figures
from pipetree_assets.sources.databases.log.landed import LandedFiles, log_folders
from pipetree_assets.table.published.keeping import Keepers
from pipetree_assets.table.transaction import Transaction
from pipetree_assets.table.upkeep.moving import heir_of, remove_table
from pipetree_assets.table.warehouse import QUARANTINE


def plan_drop(run: Run, name: str) -> Alteration:
    graph, warehouse = run.graph, run.platform.warehouse
    fqn, stored = _find(run, name), None
    # A table that is damaged, or half dropped, can go all the same.
    with suppress(WarehouseError):
        stored = warehouse.open(fqn)
    lost = Discarded.of(stored) if stored else Discarded(0, 0)
    plan = [f"deletes {lost if stored else 'what is left of it'} for good, with its state; no rollback undoes this"]
    if any(warehouse.location(fqn + QUARANTINE).children()):
        plan.append("deletes its quarantine table")
    if declared := graph.pipeline.tables.get(fqn):
        restarts = ", and its surrogate keys start again" if declared.surrogate_key else ""
        plan.append(f"it is still declared, so the next run builds it anew{restarts}")
        plan += [f"until then {', '.join(graph.children[fqn])} can't run"] if graph.children[fqn] else []
    if stored and (pins := Keepers.of(warehouse).pins_of(stored)):
        plan.append(f"these pins lose it: {pins}")
    if heir := heir_of(fqn, graph.pipeline.tables.values()):
        plan.append(f"{heir} is renamed_from it, and will not get these rows")
    feeds = LandedFiles(warehouse.root, fqn, stored.state.source if stored else {}).feeds
    plan += [describe_release(run, system, feed) for system, _, feed in feeds]

    def apply() -> None:
        if stored and stored.exists:
            # Fails if a run has written the table since the plan, and stops one that is about to.
            Transaction(stored, "DROP").commit()
        run.platform.unregister(fqn)
        remove_table(warehouse, fqn)
        for system, folder, feed in feeds:
            (folder.root / feed.id).delete()
            try:
                release_feeds(run, system, [feed.id])
            except (SourceError, TransientError) as error:
                advice = "If the server could not be reached, repeat the command when it can"
                raise SourceError(f"{fqn} is dropped, but not released on the server: {error} {advice}.") from None

    schema, _, own_name = fqn.partition(".")
    strategy = Strategy(stored.state.identity.get("strategy", "replace") if stored else "replace")
    owner = Table(layer=declared.layer if declared else schema, table_schema=schema, name=own_name, strategy=strategy)
    return Alteration(owner, stored, plan, apply, Findings(("dropped",), figures=row_figures(0, 0, lost.rows)))


def _find(run: Run, name: str) -> str:
    # A table whose first load failed may have nothing but its place in a replication slot.
    captured = (
        feed.table for folder in log_folders(run.platform.warehouse.root).values() for feed in folder.load().feeds
    )
    known = sorted({*run.platform.warehouse.tables(), *captured})
    found = [fqn for fqn in known if name.lower() in (fqn.lower(), fqn.lower().partition(".")[2])]
    if name in found or len(found) == 1:
        return name if name in found else found[0]
    if found:
        raise SelectionError(f"`{name}` could be {' or '.join(found)}. Write the full name.")
    raise SelectionError(f"{run.platform.warehouse.root} has no table `{name}` of ours.{did_you_mean(name, known)}")
