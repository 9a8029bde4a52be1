"""One execution of the asset of a view that has checks. Nothing is written, so the IO manager has no part in it."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.step import TableStep
from pipetree_assets.orchestration.view_events import view_metadata
from pipetree_assets.pipeline.views.checking import check_view
from pipetree_assets.report.failures import Failure
from pipetree_assets.results import RETRIED, SUCCEEDED


class ViewStep(TableStep):
    """It fails, is tried again and reports its checks as a table's step does."""

    def events(self) -> Iterator[Any]:
        self._state.report.announce(self._result)
        output = self._try(self._check)
        if isinstance(output, Failure):
            if self._is_recorded and not self._will_retry(output):
                yield from self._checks_of_failure()
            self._fail(output)
        warnings = self._standing_warnings()
        self._result.status = SUCCEEDED if self._result.attempts == 1 else RETRIED
        self._finish(self._result)
        yield output
        yield from (self._check_result(name, warnings.get(name)) for name in self._asset.checks)

    def _check(self) -> dg.Output[None]:
        run, view, instance = self._state.run, self._asset.table, self._context.instance
        run.stop_if_cancelled()
        checked = check_view(run, view)
        metadata = (
            {} if private.is_temporary(instance) else view_metadata(run, instance, view.fqn, self._asset.key_of)[0]
        )
        self._take(checked.findings)
        with private.without_beta_warnings():
            return dg.Output(None, data_version=dg.DataVersion(checked.data_version), metadata=metadata)
