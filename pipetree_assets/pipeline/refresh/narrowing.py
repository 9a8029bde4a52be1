"""The stage that narrows a table's scope to the keys that changes upstream reach, or says why it can't."""

from pipetree_assets.engine.pyspark_private import from_arrow_schema
from pipetree_assets.merge.batch.slices import Slices, slots_for
from pipetree_assets.merge.target import Target
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.pipeline.refresh.in_slices import InSlices
from pipetree_assets.pipeline.scope import Days, Keys, Whole
from pipetree_assets.pipeline.upstream import Upstream
from pipetree_assets.results import Findings
from pipetree_assets.sources.base import Reader
from pipetree_assets.table.state.inputs import Changed


def narrow(attempt: Attempt, upstream: Upstream, target: Target, scope: Whole | Days) -> Whole | Days | Keys:
    """This reads the changes of the source or the parents, and runs none of the table's logic."""
    table = attempt.table
    if isinstance(scope, Days) or table.partition_by or table.incremental:
        return scope
    if upstream.reader:
        return _changed_in_source(attempt, upstream, upstream.reader) or scope
    if reason := _asked_for_whole(attempt) or upstream.slicing.obstacle or _why_other_keys_may_differ(upstream):
        return Whole(reason)
    names = sorted({*attempt.run.graph.logic[table.fqn].tables, *table.references})
    read = {fqn: upstream.parents[fqn] for fqn in names}
    return InSlices(attempt.work, target, upstream.slicing, read, upstream.latest).scope()


def _changed_in_source(attempt: Attempt, upstream: Upstream, reader: Reader) -> Keys | None:
    table = attempt.table
    if not table.business_key or table.merge.history != "arrival" or _asked_for_whole(attempt):
        return None
    if not (since := upstream.latest.source) or _why_other_keys_may_differ(upstream, Changed.SOURCE):
        return None
    if (found := reader.read_changes(since)) is None:
        return None
    (changed, extract), names = found, tuple(name.lower() for name in table.business_key)
    keys = attempt.work.read_source(changed.files, from_arrow_schema(changed.schema))
    return Keys(Slices(names, keys.toDF(*slots_for(names)), keys.count()), {}, extract)


def refresh_figures(attempt: Attempt, upstream: Upstream, scope: Whole | Days | Keys) -> Findings:
    """Tells the run log how a table's logic is computed, and why."""
    table = attempt.table
    match scope:
        case Keys(slices):
            return refreshed("incremental", f"{slices.count} slice(s) by {', '.join(slices.names)}")
        case _ if table.logic is None:
            return Findings()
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


def _why_other_keys_may_differ(upstream: Upstream, followed: Changed = Changed.PARENT) -> str | None:
    """The slices that are left alone must be what a full computation would make of them, and pass its checks."""
    then = upstream.latest
    if causes := [cause for cause in upstream.causes_since(then) if cause.what is not followed]:
        return "; ".join(map(str, causes[:1] if causes[0].what is Changed.UNKNOWN else causes))
    if then.passed_checks != upstream.checks:
        return "the checks or the erased keys have changed" if then.passed_checks else "a check failed in the last run"
    stored = upstream.attempt.stored
    if any(hashes.mask for hashes in stored.erasures.hashes) and any(map(stored.is_pii, then.sliced_by)):
        return "`erase --mask` has blanked the key of some rows"
    return None
