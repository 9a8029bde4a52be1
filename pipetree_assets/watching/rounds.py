"""What makes a run a round: it alerts and logs only what is new since the rounds before it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pipetree_assets.redaction import without_quoted_values
from pipetree_assets.results import FAILED, TableResult
from pipetree_assets.table.state.model import fingerprint
from pipetree_assets.watching import RETAIN_VERSIONS

# The trouble of a table whose run has died before the table had a result.
DIED = "died"
# It has no digit, since counts, times and the random names of staged files differ from one try to the next.
_WORD = re.compile(r"\b[^\W\d]+\b")


@dataclass(frozen=True)
class Round:
    """What a run knows of the rounds before it. An ordinary run has none."""

    # The tables whose last round failed.
    failing: Sequence[str] = ()
    # The `trouble_of` each result that has been sent as an alert.
    told: Sequence[str] = ()
    # How many of a table's newest versions stay readable.
    retain_versions: int = RETAIN_VERSIONS
    # What the last round could not publish to, as `RunDigest.unpublished` has it.
    unpublished: Sequence[str] = ()

    @property
    def follows_death(self) -> bool:
        return DIED in self.told

    def is_news(self, result: TableResult) -> bool:
        return trouble_of(result) not in self.told

    def is_worth_logging(self, result: TableResult) -> bool:
        """A round's row goes into the run log only if the table has changed, or how it fares has."""
        if result.status == FAILED:
            return self.is_news(result)
        # A view has no version.
        has_changed = result.version_after != result.version_before or (result.checked_inputs and not result.up_to_date)
        is_notable = result.table_fqn in self.failing or (result.has_warning and self.is_news(result))
        return result.has_succeeded and bool(has_changed or is_notable)


def trouble_of(result: TableResult) -> str:
    """Gives a fingerprint that two results share if they have the same failure or warning."""
    if result.status != FAILED:
        return fingerprint(result.table_fqn, result.failed_checks, result.schema_changes)[:12]
    if result.error_type == "RunDied":
        return DIED
    # A server that is down gives one message as it stops, another while it is away, and a third as it starts.
    # The message of a check has examples from the batch.
    is_named = result.error_type == "TransientError" or result.failed_checks
    words = [] if is_named else _WORD.findall(without_quoted_values(result.error_message or ""))
    return fingerprint(result.table_fqn, result.error_type, result.failed_checks, sorted(set(words)))[:12]
