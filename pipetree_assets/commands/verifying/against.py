"""Compares a table or view with its namesake in another database, such as dbt's. Neither side is written to."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.commands.connecting import connected
from pipetree_assets.commands.verifying.rows import (
    Comparison,
    Result,
    compare_rows,
    unequal_columns,
)
from pipetree_assets.commands.verifying.snapshots import SNAPSHOT_COLUMNS, is_current, with_usual_names
from pipetree_assets.config.column_names import folded
from pipetree_assets.config.model import AUDIT_COLUMNS, Table
from pipetree_assets.config.pipeline import System
from pipetree_assets.errors import WarehouseError
from pipetree_assets.graph.logic_files import Logic
from pipetree_assets.graph.sql import quote
from pipetree_assets.graph.walking import reachable
from pipetree_assets.logic.handover.choice import ACCEPT_BY_STORING, Choice
from pipetree_assets.logic.handover.engines import Engines
from pipetree_assets.logic.handover.inputs import Input, finder
from pipetree_assets.logic.handover.messages import Task
from pipetree_assets.logic.handover.result_files import write_rows
from pipetree_assets.merge.batch.naming import apart_from_audit
from pipetree_assets.merge.rows.unknown_member import has_members_key
from pipetree_assets.pipeline.reading import source_frame
from pipetree_assets.pipeline.run import Run
from pipetree_assets.report.failures import describe
from pipetree_assets.sources.base import ParquetFiles
from pipetree_assets.sources.databases.catalog.model import DatabaseTable
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.schema.conversion import FLOATS, NESTED, TIMES
from pipetree_assets.table.workspace import Workspace

_HERE = "here"


@dataclass(frozen=True)
class Against:
    """Compares with the database of one system. The run's engine is the embedded one."""

    run: Run
    system: System
    examples: int
    # The columns to leave out of every table, in any letter case.
    ignored: Collection[str]

    def compare(self, table: Table, namesakes: list[DatabaseTable]) -> Comparison:
        if len(namesakes) > 1:
            listed = ", ".join(other.object for other in namesakes)
            return Comparison("failed", [f"it may be any of {listed}. Name the schemas that count with --schema"])
        if not namesakes:
            # dbt stores neither a source's files nor an ephemeral model, so only a computed table must be there.
            remark = f"{self.system.name} has no table or view named `{table.name}`"
            return Comparison("missing" if table.logic and not table.is_view else "skipped", [remark])
        try:
            with ExitStack() as cleanup, self.run.platform.classifying_errors():
                folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="pipetree-")))
                work = self.run.platform.workspace(LocalLocation(folder))
                ours = self._our_rows(table, work, folder / "ours", cleanup)
                theirs = self._their_rows(table, namesakes[0], work, folder / "theirs")
                return self._compare(work, table, ours, theirs, f"in {namesakes[0].object}")
        except Exception as error:
            return Comparison("failed", [describe(error, partial(self.run.redact_for, table.fqn)).message])

    def _our_rows(self, table: Table, work: Workspace, folder: Path, cleanup: ExitStack) -> Result:
        """The rows can be read until `cleanup` is closed."""
        graph, platform = self.run.graph, self.run.platform

        @cache
        def pinned(fqn: str) -> Input:
            if not (stored := self.run.open(fqn)).state.is_built:
                raise WarehouseError(f"{fqn} has never been built. Run it first.")
            return Input(fqn, stored)

        sql = f"select * from {quote(table.table_schema)}.{quote(table.name)}"
        if not table.is_view and (stored := pinned(table.fqn).view).state.has_unknown_member:
            sql += f" where not {has_members_key(table, stored.schema)}"
        task = Task(Logic.of_query(sql), graph.pipeline.base_dir)
        engines, from_files = Engines(platform, task, finder(graph, pinned), cleanup), partial(Result.of, work)

        def from_frame(frame: DataFrame) -> Result:
            return from_files(write_rows(platform.engine, frame, folder))

        return Choice(engines, from_frame, from_files, lambda note: None, ACCEPT_BY_STORING).compute()[0]

    def _their_rows(self, table: Table, other: DatabaseTable, work: Workspace, folder: Path) -> Result:
        hides = self.run.graph.handles_pii(table.fqn)
        with connected(self.run, self.system, LocalLocation(folder), hides_values=hides) as database:
            files = database.extract(database.table(other.parts))
        assert isinstance(files, ParquetFiles)
        frame, schema = source_frame(work, files)
        names = [table.name_for(apart_from_audit(name)) if table.source else name for name in schema.names]
        slotted = frame.toDF(*(f"c{place}" for place in range(len(names))))
        return Result(names, slotted, [field.dataType for field in slotted.schema])

    def _compare(self, work: Workspace, table: Table, ours: Result, theirs: Result, there: str) -> Comparison:
        ours, theirs, remarks = _rows_that_count(table, ours, theirs, there)
        left_out = {folded(name) for name in [*self.ignored, *(name for name, c in table.columns.items() if c.drop)]}
        our_places, their_places = (_places(side, left_out) for side in (ours, theirs))
        # A view may have a column of such a name by its own query.
        for name in [*AUDIT_COLUMNS, folded(table.surrogate_key or "")]:
            if name not in their_places or not table.is_view:
                our_places.pop(name, None)
        faults = [
            f"column(s) only {where}: {', '.join(side.names[own[name]] for name in own if name not in other)}"
            for where, side, own, other in (
                (_HERE, ours, our_places, their_places),
                (there, theirs, their_places, our_places),
            )
            if own.keys() - other.keys()
        ]
        if not (shared := [name for name in our_places if name in their_places]):
            return Comparison("differs", [*faults, "no column is on both sides"])
        ours, theirs = ours.only([our_places[n] for n in shared]), theirs.only([their_places[n] for n in shared])
        for name, *kinds in zip(ours.names, ours.types, theirs.types, strict=True):
            if (here := kinds[0].simpleString()) != (other := kinds[1].simpleString()):
                (remarks if _are_alike(*kinds) else faults).append(f"`{name}` is {here} here, and {other} {there}")
        sides = compare_rows(work, {_HERE: ours, there: theirs}, self.examples)
        if sides[_HERE].rows != sides[there].rows:
            faults.append(f"{sides[_HERE].rows} row(s) here, and {sides[there].rows} {there}")
        elif sides[_HERE].extra_rows:
            faults += self._causes(work, table, ours, theirs)
        masked = {where: side.masked(partial(self.run.graph.is_pii, table.fqn)) for where, side in sides.items()}
        return Comparison("differs" if faults else "same", [*faults, *remarks], masked)

    def _causes(self, work: Workspace, table: Table, ours: Result, theirs: Result) -> Iterator[str]:
        """Names the columns in which two results of as many rows differ, and what may be behind that."""
        graph, places = self.run.graph, unequal_columns(ours, theirs)
        if not places:
            yield "each column has the same values on both sides, but in other rows"
            return
        others = [place for place in range(len(ours.names)) if place not in places]
        pair = {_HERE: ours.only(others), "": theirs.only(others)} if others else {}
        is_rest_same = pair and not compare_rows(work, pair, 0)[_HERE].extra_rows
        names = ", ".join(ours.names[place] for place in places)
        yield f"values differ in {names}; all else is the same" if is_rest_same else f"values differ in {names}"
        if any(isinstance(side.types[place], FLOATS) for place in places for side in (ours, theirs)):
            yield "a sum of doubles that nearly cancels out, or is rounded, depends on the order of adding"
        above = reachable([table.fqn], graph.reads) & graph.logic.keys()
        if impure := sorted(fqn for fqn in above if graph.logic[fqn].language == "sql" and not graph.logic[fqn].pure):
            yield (
                f"{impure[0]} may read the clock, chance or outside data, which differ between any two runs. "
                "Leave such a column out with --ignore"
            )


def _rows_that_count(table: Table, ours: Result, theirs: Result, there: str) -> tuple[Result, Result, list[str]]:
    """Keeps our live rows. Two histories are compared by their current rows, as each dates versions by its own runs."""
    theirs = with_usual_names(theirs, ours.names) if table.strategy.keeps_versions else theirs
    our_slots, their_slots = ({name.lower(): f"c{p}" for p, name in enumerate(s.names)} for s in (ours, theirs))
    is_snapshot = {"dbt_scd_id", "dbt_valid_to"} <= their_slots.keys()
    if table.strategy.keeps_versions:
        live = our_slots["_is_current"]
    elif is_snapshot and "dbt_valid_to" in our_slots:
        live = is_current(our_slots)
    else:
        live, is_snapshot = "true" if table.is_view else f"not {our_slots['_is_deleted']}", False
    if not is_snapshot:
        return replace(ours, frame=ours.frame.where(live)), theirs, []
    past = [side.frame.where(f"not ({now})").count() for side, now in ((ours, live), (theirs, is_current(their_slots)))]
    remark = f"only the current rows are compared; earlier versions: {past[0]} here, {past[1]} {there}"
    remark += ". `pipetree import` brings a snapshot's history along" * (past[1] > 0 and past[0] == 0)
    ours, theirs = (
        replace(side, frame=side.frame.where(now)).only([*_places(side, SNAPSHOT_COLUMNS).values()])
        for side, now in ((ours, live), (theirs, is_current(their_slots)))
    )
    return ours, theirs, [remark]


def _places(side: Result, left_out: Collection[str]) -> dict[str, int]:
    """Gives the place of each column by its name, whatever its letter case and `column_names`."""
    keys = [folded(name) for name in side.names]
    keys = [key if keys.count(key) == 1 else name for key, name in zip(keys, side.names, strict=True)]
    return {key: place for place, key in enumerate(keys) if key not in left_out}


def _are_alike(*kinds: T.DataType) -> bool:
    """Engines choose other widths for the same number or time. Only the values count then."""
    return any(all(isinstance(kind, family) for kind in kinds) for family in (T.NumericType, TIMES, NESTED))
