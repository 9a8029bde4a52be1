"""The last step of `migrate` and `import`: the change set that gives a table a whole history becomes its commit."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pipetree_assets import merge
from pipetree_assets.merge.change_set import ChangeSet
from pipetree_assets.merge.strategies.base import History
from pipetree_assets.merge.writing.write import commit_files, write_files
from pipetree_assets.pipeline.run import Run


def plan_commit(
    run: Run, stored: merge.StoredRows, history: History, change: ChangeSet, remembers: Mapping[str, Any]
) -> Callable[[], int]:
    """Gives the function that writes and commits, as a run's last stages do. `remembers` has further state to set."""
    state = stored.target.state
    change = merge.add_unknown_member(
        stored, replace(change, remembers={**change.remembers, **remembers}), history.member
    )
    # These rows did not come from the table's inputs, so its next run must not take it for up to date.
    write = merge.decide_write(stored, change, state.inputs.in_doubt(), state.source)
    return lambda: commit_files(write, write_files(write), run.token)
