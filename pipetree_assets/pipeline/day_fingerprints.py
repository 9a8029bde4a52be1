"""Compares the fingerprints that a table's days were built with to today's, across engines and releases.

Take a table with `ignore_changes: [client]`, built on the embedded engine and now run on Spark:

    day       stored                  today                what happens
    1 March   aa:embedded2:client-v1  aa:spark:client-v2   kept: computing it again would bring in the newer client
    2 March   bb:embedded2:client-v2  bb:spark:client-v2   computed again, since only the engine has changed
    3 March   cc:embedded2:client-v1  dd:spark:client-v2   computed again, since its own inputs have changed
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

from pipetree_assets.table.state import fingerprint

# Stands for the versions of ignored parents, which release 0.1 did not record.
_UNKNOWN = "?"


class DayInputs(NamedTuple):
    """What a day is built from. The state holds it as text."""

    # Of the table's code and of the inputs that it follows.
    followed: str
    # See `EngineStamps`.
    stamp: str = ""
    # Of the rows that the day sees of the parents in `ignore_changes`.
    ignored: str = ""

    @staticmethod
    def parse(text: str) -> "DayInputs":
        return DayInputs(*text.split(":"))

    def __str__(self) -> str:
        return ":".join(self).rstrip(":")


@dataclass(frozen=True)
class Review:
    # The built days. Today's fingerprint marks one that can stay; the others keep the stored one, if any.
    built: dict[date, str | None]
    # The days that stay, but are to be remembered under a new fingerprint.
    renewed: dict[date, str]
    # Those of them that another engine or release has computed.
    protected: list[date]


@dataclass(frozen=True)
class UpstreamDays:
    """The days that there are to build."""

    # What is particular to each day, and a fingerprint of what all have in common.
    own: Mapping[date, object]
    shared: str
    shared_in_first_release: str
    # What `shared` may have been when this table or its parents had other names.
    shared_before_renames: Collection[str]
    # Each day's `DayInputs.ignored`; empty for a table that ignores no parent.
    ignored: Mapping[date, str]
    stamp: str
    # The stamps of days that need not be computed again; None for any.
    accepted: Collection[str] | None
    # False if computing a day again could restate the protected days of a table downstream.
    is_recomputable: bool

    @cached_property
    def fingerprints(self) -> dict[date, str]:
        return {
            day: str(DayInputs(fingerprint(self.shared, own), self.stamp, self.ignored.get(day, "")))
            for day, own in self.own.items()
        }

    def review(self, built: Mapping[date, str | None]) -> Review:
        found = Review(dict(built), {}, [])
        for day, stored in built.items():
            if stored is None or day not in self.own:
                continue
            before, now = DayInputs.parse(stored), DayInputs.parse(self.fingerprints[day])
            if stored == fingerprint(self.shared_in_first_release, self.own[day]):
                before = DayInputs(now.followed, "", now.ignored and _UNKNOWN)
            former = (fingerprint(shared, self.own[day]) for shared in self.shared_before_renames)
            if before.followed != now.followed and before.followed not in former:
                continue
            before = before._replace(followed=now.followed)
            if self.accepted is not None and before.stamp not in self.accepted:
                if before.ignored == now.ignored and self.is_recomputable:
                    continue
                found.protected.append(day)
                before = before._replace(stamp=now.stamp)
            found.built[day] = self.fingerprints[day]
            if str(before) != stored:
                found.renewed[day] = str(before)
        return found
