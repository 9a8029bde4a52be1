"""What a run reports: one result per table, and the digest of them all."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol, Self, TypeVar

SUCCEEDED = "succeeded"
RETRIED = "retried→succeeded"
FAILED = "failed"
UPSTREAM_FAILED = "upstream_failed"
SKIPPED = "skipped"
# Shown while a run is under way, never stored.
WAITING = "waiting"
RUNNING = "running"

# The verdicts that are not the user's own checks.
SCHEMA_POLICY = "schema_policy"
SNAPSHOT_GUARD = "snapshot_guard"
FRESHNESS = "freshness"

# How `RunDigest.unpublished` says that nothing at all was published.
THE_RUN_LOG = "the run log"

_Error = TypeVar("_Error", bound=BaseException)


@dataclass
class TableResult:
    """One row of the run log."""

    _execution_id: int
    table_fqn: str
    layer: str
    strategy: str
    status: str
    attempts: int = 0
    started_at: int | None = None
    ended_at: int | None = None
    duration_ms: int = 0
    rows_written: int = 0
    duplicates_dropped: int = 0
    null_keys_dropped: int = 0
    snapshot_deleted: int = 0
    schema_changes: list[str] = field(default_factory=list)
    error_type: str | None = None
    error_message: str | None = None
    run_tags: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rows_inserted: int = 0
    rows_updated: int = 0
    rows_deleted: int = 0
    partitions: list[str] = field(default_factory=list)
    up_to_date: bool = False
    version_before: int | None = None
    version_after: int | None = None
    dagster_run_id: str | None = None
    # For a table whose logic was computed: `incremental` with its extent, or `full` with the cause.
    refresh: str | None = None
    refresh_reason: str | None = None
    failed_checks: list[str] = field(default_factory=list)
    # A hash of the declaration and logic with which the table has succeeded, for `--changed`.
    declaration: str | None = None
    # For a view that has passed: a fingerprint of its checks and of the rows behind it.
    checked_inputs: str | None = None
    # `--watch` or the watch sensor has started the run.
    is_round: bool = False
    # The number of the state that was published when the run had ended.
    published_state: int | None = None
    # For publishing, and not in the row: the id, version and data version of the table and of each parent that it read.
    versions: dict[str, tuple[str, int, str]] = field(default_factory=dict, repr=False, compare=False)

    @property
    def has_succeeded(self) -> bool:
        return self.status in (SUCCEEDED, RETRIED)

    @property
    def has_warning(self) -> bool:
        return self.has_succeeded and bool(self.failed_checks or self.schema_changes)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def as_row(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "versions"}


@dataclass
class TargetResult:
    """What was sent to one system of `publish_to`."""

    system: str
    # The tables and views whose copies were brought up to date. A changed row is one deleted and one inserted.
    tables: list[str] = field(default_factory=list)
    rows_inserted: int = 0
    rows_deleted: int = 0
    duration_ms: int = 0
    notes: list[str] = field(default_factory=list)
    error_type: str | None = None
    error_message: str | None = None

    @property
    def has_failed(self) -> bool:
        return self.error_type is not None


@dataclass(frozen=True)
class RunDigest:
    """The outcome of a run. `results` has every table of the file, by full name, in name order."""

    execution_id: int
    results: dict[str, TableResult]
    interrupted: bool = False
    dry_run: bool = False
    # By system. A dry, deferred or interrupted run has none.
    targets: dict[str, TargetResult] = field(default_factory=dict)
    # Why the run log was not written, so that nothing was published.
    publishing_error: str | None = None
    # The selected tables whose new versions readers do not get yet, each with the cause.
    held_back: dict[str, str] = field(default_factory=dict)

    @property
    def unpublished(self) -> list[str]:
        """Names what publishing has failed to reach."""
        return [THE_RUN_LOG] if self.publishing_error else [f"target {each.system}" for each in self.failed_targets]

    @property
    def failed_targets(self) -> list[TargetResult]:
        return [target for target in self.targets.values() if target.has_failed]

    @property
    def succeeded(self) -> bool:
        return self.exit_code == 0

    @property
    def exit_code(self) -> int:
        if self.interrupted:
            return 130
        if self.unpublished:
            return 1
        return int(any(result.status in (FAILED, UPSTREAM_FAILED) for result in self.results.values()))


@dataclass(frozen=True)
class Verdict:
    """What the snapshot guard, the schema policy or one of the user's checks said."""

    name: str
    passed: bool
    message: str
    # A failure that stops the table, rather than adding a note.
    blocks: bool = True
    # Of a partitioned table: the days of the rows that failed.
    days: tuple[str, ...] = ()


def row_figures(inserted: int, updated: int, deleted: int) -> dict[str, int]:
    counts = {"rows_inserted": inserted, "rows_updated": updated, "rows_deleted": deleted}
    return counts | {"rows_written": sum(counts.values())}


@dataclass(frozen=True)
class Findings:
    """What a stage has to tell beside its result."""

    notes: tuple[str, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    # Values for fields of the table's `TableResult`.
    figures: Mapping[str, Any] = field(default_factory=dict)
    # Notes on what the write does, which are true only once it has succeeded.
    effects: tuple[str, ...] = ()

    def __add__(self, later: "Findings") -> "Findings":
        notes = tuple(dict.fromkeys(self.notes + later.notes))
        effects = tuple(dict.fromkeys(self.effects + later.effects))
        figures = {**self.figures, **later.figures}
        # A check has one verdict, the last.
        verdicts = {verdict.name: verdict for verdict in self.verdicts + later.verdicts}
        return Findings(notes, tuple(verdicts.values()), figures, effects)

    def attach(self, error: _Error) -> _Error:
        """Lets the error carry these findings out of a stage that fails, before any that it carries already."""
        vars(error)["pipetree_findings"] = self + Findings.of(error)
        return error

    @staticmethod
    def of(error: BaseException | None) -> "Findings":
        return Findings() if error is None else vars(error).get("pipetree_findings") or Findings.of(error.__cause__)


class _Outcome(Protocol):
    @property
    def findings(self) -> Findings: ...


_Result = TypeVar("_Result", bound=_Outcome)


class Report:
    """Gathers findings. As a context, it attaches those so far to an error that ends it."""

    def __init__(self) -> None:
        self.findings = Findings()

    def __call__(self, outcome: _Result) -> _Result:
        """Takes a stage's findings, and passes its result on."""
        self.add(outcome.findings)
        return outcome

    def add(self, findings: Findings) -> None:
        self.findings += findings

    def note(self, text: str) -> None:
        self.add(Findings((text,)))

    def set(self, **figures: Any) -> None:
        self.add(Findings(figures=figures))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error:
            self.findings.attach(error)
