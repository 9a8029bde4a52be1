"""Whether a table's source files are new to a tag. This lists files and starts no engine.

A delivery is what a source holds at one time, known by a fingerprint. A run that Dagster records leaves a receipt in
the warehouse for the delivery that a table took in, and one for each tag that it ran in full. With a table in the tags
`daily` and `finance`:

    files arrive                    no receipt          new to both tags
    tag_daily runs                  table, daily        new to finance, but not appended again
    tag_finance runs                table, daily, finance

Receipts are not kept in the daemon's storage, because Dagster+ does not let a sensor read that.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Self

import dagster as dg

from pipetree_assets.config.model import Source, Table
from pipetree_assets.logic.computed_by import EngineStamps
from pipetree_assets.logic.settings import ENGINES
from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.pipeline.listing import list_source
from pipetree_assets.pipeline.run import Run
from pipetree_assets.report.failures import describe
from pipetree_assets.table.state.former_inputs import FormerHashes
from pipetree_assets.table.state.model import State, fingerprint

_DOUBT = "the table was built by an earlier release, perhaps from these files; if they are new, materialize it by hand"


class WatchedSource:
    """The source files of one table."""

    def __init__(self, run: Run, instance: dg.DagsterInstance, table: Table, source: Source) -> None:
        self._run, self._instance, self._table, self._source = run, instance, table, source

    @classmethod
    def of(cls, run: Run, instance: dg.DagsterInstance, table: Table) -> Self | None:
        """Gives None unless the table reads files."""
        is_listable = run.graph.pipeline.is_listable(table)
        return cls(run, instance, table, table.source) if table.source and is_listable else None

    def missing(self, tag: str, doubts: dict[str, str]) -> str | None:
        """Describes the source that the tag is waiting for. Gives None once it has new files.

        Of an `append` table that an earlier release built, nothing may say which files it holds. Its first listing is
        then added to `doubts`, which the sensor keeps, and only a later one counts as new.
        """
        run, fqn = self._run, self._table.fqn
        name = f"{self._source.system}/{self._source.object} for {fqn}"
        try:
            stored = run.platform.warehouse.open(self._table)
            state = stored.state
            survey = list_source(run, self._table, state)
            if not survey.nothing_new and (survey.fingerprint is None or not state.is_built):
                return None
            delivery, receipts = _identify(survey.fingerprint, state), self._receipts()
            if delivery in receipts:
                return name if _receipt(delivery, tag) in receipts else None
            # A table that is safe to run twice may have taken in only some days of its last listing.
            appends = not self._table.strategy.is_idempotent
            former = FormerHashes(run.graph, self._table, stored, {p: run.view(p) for p in run.graph.reads[fqn]})
            in_dagster = former.listing_in_dagster(partial(private.daemon_cursor, self._instance))
            known = set(filter(None, [appends and state.inputs.source, in_dagster]))
            if survey.nothing_new or delivery in known:
                return name
            if appends and not (known or receipts):
                return f"{name} ({_DOUBT})" if doubts.setdefault(fqn, delivery) == delivery else None
            taken = filter(None, [state.inputs, stored.uncommitted_inputs()])
            if any(inputs.is_conclusive and inputs.source == delivery for inputs in taken):
                return name
            stamps = {stamp for engine in ENGINES for stamp in EngineStamps(self._table, engine).accepted()}
            return name if former.is_of_listing(delivery, stamps) else None
        except Exception as error:
            return f"{name} ({describe(error, run.redact).message})"

    def leave_receipts(self, listing: str | None, state: State, tags: Iterable[str]) -> None:
        """Records that the table has taken the listed files in, after which it has this state."""
        delivery, found = _identify(listing, state), self._receipts()
        folder = self._run.platform.warehouse.receipts_folder(self._stored_name)
        for name in [*(_receipt(delivery, tag) for tag in tags), delivery]:
            if name not in found:
                with suppress(FileExistsError):
                    (folder / name).create(b"")
        for name in found:
            if not name.startswith(delivery):
                (folder / name).delete()

    @property
    def _stored_name(self) -> str:
        return self._run.platform.warehouse.stored_name(self._table)

    def _receipts(self) -> set[str]:
        _, files = self._run.platform.warehouse.receipts_folder(self._stored_name).children()
        # A name with a leading dot is a file that is being written.
        return {file.path for file in files if not file.path.startswith(".")}


def _identify(listing: str | None, state: State) -> str:
    """A source that delivers each file once has no listing. Its delivery is all the files that the table has read."""
    return listing or fingerprint(state.source)


def _receipt(delivery: str, tag: str) -> str:
    # A tag may differ from another only in case, which some disks ignore.
    return f"{delivery}-{fingerprint(tag)[:12]}"
