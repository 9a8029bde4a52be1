"""`history: dated`: which extracts a run takes in, and which it withdraws."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

from pipetree_assets.errors import SourceError
from pipetree_assets.partitions.choice import DayChoice, choose_days
from pipetree_assets.partitions.options import RunMode
from pipetree_assets.pipeline.attempt import Attempt
from pipetree_assets.sources.base import ListedDay


def extracts_to_load(attempt: Attempt, listed: Mapping[date, str]) -> DayChoice:
    """`listed` has the fingerprint of each day's files. An edit of the table's declaration reloads no day."""
    state, options, report = attempt.state, attempt.run.options, attempt.report
    skipped = set(attempt.table.merge.skip_days)
    loaded = {date.fromisoformat(day): files for day, files in state.extracts.items()}
    adopted = date.fromisoformat(state.adopted_until) if state.adopted_until else date.min
    if covered := sorted(day for day in listed if day <= adopted):
        report.note(
            f"{len(covered)} extract(s) from {covered[0]} to {covered[-1]} are left out: the history up to {adopted} "
            "was imported or migrated, and stays as it is"
        )
    if not listed:
        report.note("no extract matches the path; the days that were loaded stay")
    usable = {day: files for day, files in listed.items() if day > adopted and day not in skipped}
    still_there = sorted(usable.keys() & loaded.keys()) if options.run_mode is not RunMode.RANGE else []
    if remnants := [d for d in still_there if ListedDay.parse(usable[d]).is_remnant_of(ListedDay.parse(loaded[d]))]:
        report.note(
            f"{len(remnants)} extract(s) from {remnants[0]} to {remnants[-1]} have lost files, and stay as they were "
            "loaded; if what is left is the whole extract, load it with --run-mode range"
        )
        usable = {day: usable[day] for day in usable.keys() - remnants}
    choice = choose_days(usable, loaded, options, days_expire=True)
    if options.is_partial and not choice.build:
        report.note("there is no extract among the days asked for")
    # Somewhere on Earth it is tomorrow already.
    last = max(choice.build.keys() - loaded.keys(), default=date.min)
    if last > datetime.now(UTC).date() + timedelta(days=1) and options.run_mode is not RunMode.RANGE:
        raise SourceError(
            f"The extract of {last} is dated in the future, and would decide the current rows until then. If its date "
            f"is wrong, rename it or add `skip_days: [{last}]` to `merge`. To load it, use --run-mode range."
        )
    return replace(choice, remove=frozenset(skipped & loaded.keys()))
