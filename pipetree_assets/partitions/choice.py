"""Which days a run builds: a pure function of the days upstream, the days built and the run options."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from pipetree_assets.partitions.options import RunMode, RunOptions


@dataclass(frozen=True)
class DayChoice:
    # Each day to build, with its inputs: the `Inputs` of a partition, or the listing of a dated extract.
    build: Mapping[date, Any]
    remove: frozenset[date]
    # Afterwards every upstream day is built from its present inputs.
    is_complete: bool
    # Built days whose rows stay, but which are to be remembered with new inputs.
    renewed: Mapping[date, Any] = field(default_factory=dict)


def choose_days(
    upstream: Mapping[date, object], built: Mapping[date, object], options: RunOptions, *, days_expire: bool
) -> DayChoice:
    """Both mappings give each day's inputs. A source's days expire; a day that logic drops is removed."""
    days = sorted(upstream)
    chosen = set(_by_mode(days, built, options))
    if options.detects_changes:
        chosen.update(day for day in days if day in built and built[day] != upstream[day])
    gone = set() if days_expire else built.keys() - upstream.keys()
    if options.run_mode is RunMode.RANGE:
        remove = set(_by_mode(sorted(gone), built, options))
    else:
        remove = gone if options.detects_changes or options.run_mode is RunMode.FULL else set()
    is_complete = remove == gone and all(day in chosen or built.get(day) == upstream[day] for day in days)
    return DayChoice({day: upstream[day] for day in sorted(chosen)}, frozenset(remove), is_complete)


def _by_mode(days: list[date], built: Mapping[date, object], options: RunOptions) -> list[date]:
    window = options.window_days or 0
    match options.run_mode:
        case RunMode.AUTO:
            return [day for day in days if day not in built]
        case RunMode.FULL:
            return days
        case RunMode.INCREMENTAL:
            latest = max(built, default=None)
            newer = [day for day in days if latest is None or day > latest]
            return newer + days[-window:] if newer and window else newer
        case RunMode.RANGE:
            return [day for day in days if (options.start_date or day) <= day <= (options.end_date or day)]
        case RunMode.FIRST:
            return days[:window]
        case RunMode.LAST:
            return days[-window:]
