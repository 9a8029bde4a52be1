"""Every error the product raises on purpose. The type alone says whether to retry."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class PipetreeError(Exception):
    """Root of all our errors. The message names the cause and the fix."""

    # The `error_type` in the digest and the run log, where that is not the class's own name.
    reported_as: str | None = None


class ConfigError(PipetreeError):
    """The pipeline file, a logic file or the graph is invalid."""


class SelectionError(PipetreeError):
    """A table name or tag is unknown, or nothing is selected."""


class UsageError(PipetreeError):
    """An option has a value that can't be used."""


class SourceError(PipetreeError):
    """A source can't be read whole and exactly."""


class LogicError(PipetreeError):
    """A table's SQL or Python can't run, or yields no batch."""


class BatchError(PipetreeError):
    """The batch does not fit the table's declaration."""


class SchemaError(PipetreeError):
    """The batch's columns break the table's schema policy."""


class SnapshotGuardError(PipetreeError):
    """A snapshot is empty or lacks too many keys."""


class CheckError(PipetreeError):
    """A data check with `on_fail: fail` failed."""


class WarehouseError(PipetreeError):
    """A table, its state or its storage can't be used."""


class ChangesLost(WarehouseError):
    """The log or the files no longer tell what has changed."""


class MissingFileError(WarehouseError):
    """A file that a table's version names is gone."""

    reported_as = "WarehouseError"


class TargetError(PipetreeError):
    """A target of `publish_to` can't be reached, or can't take what is published."""


class EngineError(PipetreeError):
    """The engine can't start, ran out of resources, or failed on a query."""


class NeedsWhole(Exception):
    """The rows that were read show that a part of the input can't stand for the whole. The message is the reason."""


class TransientError(PipetreeError):
    """A failure that may pass by itself. The table gets three attempts in all."""


class CommitConflictError(TransientError):
    """Someone else wrote the table between our reading it and our commit."""


_TRANSIENT_TEXT = re.compile(
    r"timed out|connection (reset|refused|closed)|broken pipe|error sending request|slow ?down|server ?busy"
    r"|too many requests|service unavailable|bad gateway|gateway timeout|internal server error",
    re.IGNORECASE,
)


def looks_transient(text: str) -> bool:
    """For storage clients and engines, which report throttling and lost connections only in words."""
    return bool(_TRANSIENT_TEXT.search(text))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known word, with a leading space; empty if none is near."""
    by_folded = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), by_folded, n=1)
    return f" Did you mean `{by_folded[nearest[0]]}`?" if nearest else ""


def migrating(fqn: str) -> str:
    """Part of a sentence, for a table whose declaration has changed."""
    return f"run `pipetree migrate --select {fqn}`, which keeps the table's history"


def start_over(fqn: str) -> str:
    """The last resort in a message, after the ways that keep the table's history."""
    return (
        f"As a last resort, `pipetree run --init --select {fqn}` builds the table anew from what its source has "
        "today, and discards its history."
    )


def missing_extra(extra: str, purpose: str) -> PipetreeError:
    return PipetreeError(
        f"{purpose} needs the `{extra}` extra. In the pipetree-assets checkout, run: pip install '.[{extra}]'"
    )
