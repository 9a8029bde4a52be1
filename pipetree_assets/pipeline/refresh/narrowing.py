"""The stage that narrows a table's scope to the keys that its parents' changes reach, or says why it can't."""

from pipetree_assets.merge.target import Target
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.refresh.in_slices import InSlices
from pipetree_assets.pipeline.scope import Days, Keys, Whole
from pipetree_assets.pipeline.upstream import Upstream
from pipetree_assets.results import Findings
from pipetree_assets.table.inputs import Changed
from pipetree_assets.table.workspace import Workspace


def narrow(attempt: Attempt, upstream: Upstream, work: Workspace, target: Target) -> Keys | Whole:
    """This reads the parents' changes, and runs none of the table's logic."""
    table = attempt.table
    if reason := _asked_for_whole(attempt) or upstream.slicing.obstacle or _why_other_keys_may_differ(upstream):
        return Whole(reason)
    names = sorted({*attempt.run.graph.logic[table.fqn].tables, *table.references})
    read = {fqn: upstream.parents[fqn] for fqn in names}
    return InSlices(work, target, upstream.slicing, read, upstream.latest).scope()


def refresh_figures(attempt: Attempt, upstream: Upstream, scope: Whole | Days | Keys) -> Findings:
    """Tells the run log how a table's logic is computed, and why."""
    table = attempt.table
    match scope:
        case _ if table.logic is None:
            return Findings()
        case Keys(slices):
            return refreshed("incremental", f"{slices.count} slice(s) by {', '.join(slices.names)}")
        case Days(choice) if attempt.state.days.keys() - set(map(str, choice.build)):
            return refreshed("incremental", f"{len(choice.build)} day(s) by {table.partition_by}")
        case Whole(str() as reason):
            return refreshed("full", reason)
    return refreshed("full", _asked_for_whole(attempt) or upstream.span or "all its days are to be computed")


def refreshed(how: str, reason: str) -> Findings:
    return Findings(figures={"refresh": how, "refresh_reason": reason})


def _asked_for_whole(attempt: Attempt) -> str | None:
    options = attempt.run.options
    if attempt.run.init:
        return "--init"
    if not attempt.state.is_built:
        return "a first load"
    if options.detects_changes:
        return None
    return f"run mode {options.run_mode}" if options.partition_detection else "partition_detection is off"


def _why_other_keys_may_differ(upstream: Upstream) -> str | None:
    """The slices that are left alone must be what a full computation would make of them, and pass its checks."""
    then = upstream.latest
    for cause in upstream.causes_since(then):
        if cause.what is not Changed.PARENT:
            return str(cause)
    if then.passed_checks != upstream.checks:
        return "the checks or the erased keys have changed" if then.passed_checks else "a check failed in the last run"
    stored = upstream.attempt.stored
    if any(hashes.mask for hashes in stored.erasures.hashes) and any(map(stored.is_pii, then.sliced_by)):
        return "`erase --mask` has blanked the key of some rows"
    return None
