"""What a table would be built from now: its logic, its source's listing and its parents. This starts no engine."""

from dataclasses import dataclass

from pipetree_assets.caching import cached_property
from pipetree_assets.errors import LogicError
from pipetree_assets.graph.slicing.cuts import Slicing
from pipetree_assets.logic.computed_by import ComputedBy, EngineStamps
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.open_source import open_source
from pipetree_assets.pipeline.refresh.explanation import slicing_for
from pipetree_assets.sources.base import Reader, Survey
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.former_inputs import FormerHashes
from pipetree_assets.table.state.inputs import Cause, Inputs, ParentInput
from pipetree_assets.table.state.model import fingerprint


@dataclass(frozen=True)
class Upstream:
    """Each fact is looked up once, when a stage first asks for it."""

    attempt: Attempt
    # The source is read from its start, whatever the watermark says.
    is_second_read: bool = False

    @cached_property
    def reader(self) -> Reader | None:
        """The reader keeps the listing that it surveyed, so that it reads those very files."""
        return open_source(self.attempt, is_second_read=self.is_second_read)

    @cached_property
    def listing(self) -> Survey:
        return self.reader.survey() if self.reader else Survey()

    @cached_property
    def parents(self) -> dict[str, Snapshot]:
        """These include the tables that only a check reads."""
        attempt = self.attempt
        return {fqn: attempt.parents[fqn] for fqn in attempt.run.graph.reads[attempt.table.fqn]}

    @cached_property
    def read_by_logic(self) -> set[str]:
        graph, table = self.attempt.run.graph, self.attempt.table
        logic = graph.logic.get(table.fqn)
        return {*(logic.tables if logic else []), *graph.views.tables_behind(table.listed_parents)} - {table.fqn}

    @cached_property
    def engines(self) -> EngineStamps:
        return EngineStamps(self.attempt.table, self.attempt.run.platform.settings.engine)

    @cached_property
    def is_repeatable(self) -> bool:
        return self.attempt.run.graph.is_repeatable(self.attempt.table.fqn)

    @cached_property
    def inputs(self) -> Inputs:
        """The table's inputs as they are now."""
        graph, table, listing = self.attempt.run.graph, self.attempt.table, self.listing.fingerprint
        by_id = {fqn: "t" + parent.id.replace("-", "") for fqn, parent in self.parents.items()}
        logic = graph.logic.get(table.fqn)
        asked = sorted(logic.asked) if logic else []
        is_listed = listing is not None or table.source is None
        return Inputs(
            logic=graph.code(table.fqn).with_tables_named(by_id | {table.fqn: "this"}).version(),
            variables=tuple((name, fingerprint(graph.described_variable(name))[:12]) for name in asked),
            written=graph.version_as_written(table.fqn),
            engine=self.engines.of(None),
            source=listing,
            parents=tuple(ParentInput(view.id, fqn, view.state.data_version) for fqn, view in self.parents.items()),
            is_conclusive=table.strategy.is_idempotent and is_listed and self.is_repeatable,
        )

    @cached_property
    def former_hashes(self) -> FormerHashes:
        attempt = self.attempt
        return FormerHashes(attempt.run.graph, attempt.table, attempt.stored, self.parents)

    @cached_property
    def committed(self) -> Inputs:
        """The inputs of the table's last commit."""
        return Inputs() if self.attempt.run.init else self.former_hashes.of_commit(self.inputs, self.engines.accepted())

    @cached_property
    def latest(self) -> Inputs:
        """The inputs of a later run that changed nothing, or else those of the last commit."""
        if not self.attempt.state.is_built:
            return self.committed
        hint = self.attempt.stored.uncommitted_inputs()
        return hint or self.former_hashes.of_hint(self.inputs, self.engines.accepted()) or self.committed

    def causes_since(self, then: Inputs) -> list[Cause]:
        return self.inputs.causes_since(then, self.engines.accepted())

    def inputs_of_result(self, computer: ComputedBy | None, *, has_passed: bool) -> Inputs:
        """Gives what the table is to remember once it is built. `has_passed` says that all rows passed the checks."""
        now, then, tables = self.inputs, self.committed, self.attempt.run.graph.pipeline.tables
        # A parent that is no longer read keeps its entry, so that its rows are not taken twice if it returns.
        present = {then.parent(parent.id, parent.name) for parent in now.parents}
        absent = (parent for parent in then.parents if parent not in present and (parent.id or parent.name in tables))
        return now._replace(
            engine=self.engines.of(computer),
            parents=(*now.parents, *absent),
            passed_checks=self.checks if has_passed else None,
            sliced_by=self.slicing.key,
        )

    @cached_property
    def checks(self) -> str:
        """A fingerprint of what keeps rows of a batch out of the table: its checks and its erased keys."""
        erased = sorted(digest for hashes in self.attempt.stored.erasures.hashes for digest in hashes.digests)
        return fingerprint([check.model_dump(exclude_defaults=True) for check in self.attempt.table.checks], *erased)

    @cached_property
    def slicing(self) -> Slicing:
        graph, table = self.attempt.run.graph, self.attempt.table
        if table.logic is None or table.partition_by or table.incremental:
            return Slicing()
        read = (fqn for fqn in graph.logic[table.fqn].tables if fqn != table.fqn)
        return slicing_for(graph, table, {fqn: self.parents[fqn].schema for fqn in read})

    @cached_property
    def aligned(self) -> list[str]:
        """The parents of which a day of this table needs only the same day, and its lookback days."""
        return [] if self.span else self._partitioned_alike

    @cached_property
    def span(self) -> str | None:
        """Names the part of the logic that needs other days too. The table is then computed whole."""
        if not self._partitioned_alike:
            return None
        from pipetree_assets.graph.day_spans import span_of, why_it_fails

        table, schemas = self.attempt.table, {fqn: view.schema for fqn, view in self.parents.items()}
        span = span_of(self.attempt.run.graph, table, self._partitioned_alike, schemas)
        if span and table.ignore_changes:
            raise LogicError(why_it_fails(table, span))
        return span

    @cached_property
    def _partitioned_alike(self) -> list[str]:
        table = self.attempt.table
        if not (table.logic and table.partition_by):
            return []
        columns = {fqn: (view.partition_by or "").lower() for fqn, view in self.parents.items()}
        return [fqn for fqn in columns if fqn in self.read_by_logic and columns[fqn] == table.partition_by.lower()]
