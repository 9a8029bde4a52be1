"""`history: dated`: what each day's files hold."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from pipetree_assets.sources.base import DayFiles
from pipetree_assets.sources.files.column_types import Rules
from pipetree_assets.sources.files.listing import ListedFile

# Files that are read in place cost each query some planning for every day. For fewer rows a day, staging is quicker.
_ROWS_WORTH_PLANNING = 10_000


def are_large(files: Sequence[ListedFile], rules: Rules) -> bool:
    return bool(files) and rules.rows_of.total() >= _ROWS_WORTH_PLANNING * len({match.day for match in files})


def files_by_day(files: Sequence[ListedFile], rules: Rules, *, in_place: bool) -> dict[date, DayFiles]:
    """Needs each file's rows and columns in `rules`, as they are after a reading."""
    places = defaultdict(list)
    for place, match in enumerate(files):
        places[match.day or date.min].append(place)
    return {
        day: DayFiles(
            sum(rules.rows_of[place] for place in its),
            frozenset(name.lower() for place in its for name in (*rules.columns_of[place], *files[place].columns)),
            [files[place].file.location for place in its] if in_place else None,
        )
        for day, its in sorted(places.items())
    }
