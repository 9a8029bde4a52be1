"""Carries a plan out, within the target's transaction."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pipetree_assets.errors import PipetreeError, TargetError
from pipetree_assets.graph.walking import reachable
from pipetree_assets.pipeline.run import Run
from pipetree_assets.redaction import without_quoted_values
from pipetree_assets.report.failures import describe
from pipetree_assets.results import TargetResult
from pipetree_assets.table.published.opening import columns_held_back
from pipetree_assets.table.workspace import Workspace
from pipetree_assets.targets.database import Restructured, TargetDatabase
from pipetree_assets.targets.describing import layout_of
from pipetree_assets.targets.filling import Filling
from pipetree_assets.targets.layout import CopyLayout, Reshape
from pipetree_assets.targets.ledger import LedgerEntry, write_ledger
from pipetree_assets.targets.originals import Original
from pipetree_assets.targets.plan import Shipment, TargetPlan
from pipetree_assets.targets.rows import SourceRows


@dataclass(frozen=True)
class _Load:
    original: Original
    entry: LedgerEntry | None
    source: SourceRows
    layout: CopyLayout


@dataclass(frozen=True)
class Shipping:
    run: Run
    work: Workspace
    database: TargetDatabase
    plan: TargetPlan
    # It is filled in along the way.
    result: TargetResult

    def carry_out(self) -> set[str]:
        """Gives the copies that were dropped."""
        database, plan = self.database, self.plan
        loads = self._loads()
        database.create_schemas(load.original.table.table_schema for load in loads)
        removed = [entry.layout for entry in plan.to_remove]
        reshapes = [
            Reshape(load.entry.layout, load.layout)
            for load in loads
            if load.entry and not load.layout.has_structure_of(load.entry.layout)
        ]
        done = database.restructure(removed, reshapes) if removed or reshapes else Restructured()
        dropped, kept = {layout.fqn for layout in removed}.difference(done.kept), done.kept
        self.result.notes += done.notes
        self.result.notes += [f"{fqn} is no longer published, and was dropped" for fqn in sorted(dropped)]
        self.result.notes += [f"{fqn} is no longer published. Views read it, so it was emptied" for fqn in sorted(kept)]
        self.result.notes += [f"{entry.name} is not built now, and was emptied" for entry in plan.to_empty]
        entries = [self._empty(entry) for entry in [*plan.to_empty, *plan.to_remove] if entry.name not in dropped]
        for load in loads:
            with self._about(load.original):
                entries.append(self._fill(load, is_made_anew=load.layout.fqn in done.made_anew))
        # The embedded engine reads a file that has gone as an empty one.
        self.work.require_batch_files()
        objects = database.objects({entry.name.partition(".")[0] for entry in entries}) if entries else {}
        entries = [replace(each, object_id=objects[database.folded(each.name)].object_id) for each in entries]
        write_ledger(database, [*plan.forgotten, *dropped, *(reshape.before.fqn for reshape in reshapes)], entries)
        return dropped

    def _loads(self) -> list[_Load]:
        """An original that can't be read or described fails the target, but keeps back only what is tied to it."""
        loads, stuck = [], list(self.plan.unready)
        errors = [f"{entry.name}: It, or a table that it now reads, is not published yet. Run that." for entry in stuck]
        for shipment in self.plan.shipments:
            try:
                loads.append(self._prepare(shipment))
            except TargetError as error:
                errors.append(f"{error}{self._columns_held_back(shipment.original)}")
                stuck += filter(None, [shipment.entry])
        outdated = {fqn for entry in stuck for fqn in self.plan.originals.changed_since(entry.inputs)}
        waiting = _tied_to(outdated, [load.layout.fqn for load in loads], self.run.graph.reads)
        if waiting:
            errors.append(f"These wait for that: {', '.join(sorted(waiting))}.")
        if errors:
            self.result.error_type, self.result.error_message = TargetError.__name__, " ".join(errors)
        return [load for load in loads if load.layout.fqn not in waiting]

    def _columns_held_back(self, original: Original) -> str:
        warehouse, state = self.run.platform.warehouse, self.plan.originals.state
        read = ((self.run.graph.pipeline.tables[fqn], each) for fqn, each in original.snapshots.items())
        return "".join(columns_held_back(warehouse, state, *pair) for pair in read)

    @contextmanager
    def _about(self, original: Original) -> Iterator[None]:
        """Names the table in an error. The database's or the engine's words may quote a value."""
        try:
            with self.run.platform.classifying_errors():
                yield
        except PipetreeError as error:
            message = describe(error, self.run.redact).message
            has_pii = any(snapshot.is_pii(None) for snapshot in original.snapshots.values())
            raise TargetError(
                f"{original.table.fqn}: {without_quoted_values(message) if has_pii else message}"
            ) from None

    def _prepare(self, shipment: Shipment) -> _Load:
        original, before = shipment.original, shipment.entry.layout if shipment.entry else None
        with self._about(original):
            source = SourceRows.of(self.run, self.work, original, self.result.notes.append)
            layout = layout_of(self.database, original, source)
            taken = {self.database.folded(name) for name in _names(layout)} & self.plan.objects.keys()
            freed = [*filter(None, [before]), *(entry.layout for entry in self.plan.to_remove)]
            for name in taken - {self.database.folded(name) for each in freed for name in _names(each)}:
                raise TargetError(f"The target has a {name} that is not ours, and is not replaced. Rename or drop it.")
        return _Load(original, shipment.entry, source, layout)

    def _empty(self, entry: LedgerEntry) -> LedgerEntry:
        self.result.rows_deleted += self.database.empty(entry.name)
        self.database.finish(entry.layout, is_rewritten=True)
        return replace(entry, data_version="", row_count=0)

    def _fill(self, load: _Load, *, is_made_anew: bool) -> LedgerEntry:
        database, original, entry, layout = self.database, load.original, load.entry, load.layout
        before = None if entry is None or is_made_anew else entry.layout
        if entry is None:
            database.create(layout)
        if layout.live_rows and not (before and before.live_rows):
            database.create_current_view(layout)
        database.set_comments(before, layout)
        filling = Filling(self.run, database, original, load.source, layout, self.result)
        if entry and before and layout.has_values_of(before):
            count, is_rewritten = filling.update(entry)
        else:
            self.result.rows_deleted += entry.row_count if entry else 0
            count, is_rewritten = filling.insert_all(), True
        if load.source.count not in (None, count):
            raise TargetError(f"It has {load.source.count} row(s), but {count} were read. Run again.")
        database.finish(layout, is_rewritten=is_rewritten or not (before and layout.has_key_of(before)))
        self.result.tables.append(layout.fqn)
        return LedgerEntry(
            layout.fqn,
            self.plan.originals.warehouse_id,
            database.way_to(self.run.platform.warehouse.root),
            self.result.system,
            original.table_id,
            original.stored.version if original.stored else None,
            original.data_version,
            original.inputs,
            count,
            original.definition,
            "",
            layout,
        )


def _tied_to(outdated: set[str], due: list[str], reads: Mapping[str, list[str]]) -> set[str]:
    """Gives the due copies that share an ancestor with an outdated table, or with another of those."""
    # A table that the file no longer has may have been renamed, to any name.
    if not outdated <= reads.keys():
        return set(due)
    ancestors = {fqn: reachable([fqn], reads) for fqn in due} if outdated else {}
    shared, tied = reachable(outdated, reads), set[str]()
    while more := {fqn for fqn in ancestors.keys() - tied if ancestors[fqn] & shared}:
        tied |= more
        shared = shared.union(*map(ancestors.__getitem__, more))
    return tied


def _names(layout: CopyLayout) -> list[str]:
    return [layout.fqn, layout.current_view] if layout.live_rows else [layout.fqn]
