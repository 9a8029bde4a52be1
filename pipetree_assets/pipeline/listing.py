"""Lists a table's source outside a run, for the sensors and for `--watch`."""

from dataclasses import replace
from typing import NoReturn

from pipetree_assets.config.model import Table
from pipetree_assets.errors import SourceError
from pipetree_assets.pipeline.run import Run
from pipetree_assets.sources.base import Survey
from pipetree_assets.sources.registry import reader_for
from pipetree_assets.table.state.model import State


def list_source(run: Run, table: Table, state: State) -> Survey:
    """Gives what the table's own run would find, if it began now with this state."""
    if table.source is None:
        return Survey()
    system, staging = run.graph.pipeline.systems[table.source.system], run.platform.warehouse.staging_folder(table.fqn)
    request = run.read_request(table, table.source, system, staging)
    return reader_for(replace(request, memory=state.source, spark=_no_engine)).survey()


def _no_engine() -> NoReturn:
    raise SourceError("A listing must not need an engine.")
