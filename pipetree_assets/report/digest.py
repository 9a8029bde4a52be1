"""The digest that a run prints, as text and as JSON."""

import json
import re
from dataclasses import asdict

from pipetree_assets.results import FAILED, SUCCEEDED, RunDigest, TableResult, TargetResult

# Colour codes, control characters, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_ERROR = 2000


def printable(text: str) -> str:
    """Returns the text without what would steer a terminal. Line breaks stay."""
    return "\n".join(_UNPRINTABLE.sub("", line) for line in text.splitlines())


def one_line(text: str) -> str:
    return " ".join(filter(None, (line.strip() for line in printable(text).replace("\t", " ").split("\n"))))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}..."


def format_digest(digest: RunDigest) -> str:
    verdict = "SUCCEEDED" if digest.succeeded else "FAILED"
    remarks = ["interrupted"] * digest.interrupted + ["dry run, nothing was written"] * digest.dry_run
    head = " - ".join([f"Run {digest.execution_id}: {verdict} (exit code {digest.exit_code})", *remarks])
    lines = (f"  {format_result(digest.results[fqn], rows=digest.dry_run)}" for fqn in sorted(digest.results))
    return "\n".join([head, *lines, *(f"  {format_target(target)}" for target in digest.targets.values())])


def format_json(digest: RunDigest, **more: object) -> str:
    rows = [digest.results[fqn].as_row() for fqn in sorted(digest.results)]
    whole = {"execution_id": digest.execution_id, "exit_code": digest.exit_code, "tables": rows}
    targets = {"targets": list(map(asdict, digest.targets.values()))} if digest.targets else {}
    return json.dumps(whole | targets | more, indent=2)


def format_result(result: TableResult, rows: bool = False) -> str:
    """Returns one table's line. With `rows`, it also counts what was inserted, updated and deleted."""
    parts = [f"{result.status:<18} {result.table_fqn:<30} attempts={result.attempts} {result.duration_ms}ms"]
    if result.up_to_date:
        parts.append("up to date")
    elif rows and result.has_succeeded:
        parts.append(format_rows(result))
    if result.partitions:
        parts.append(format_days(result.partitions))
    elif result.refresh == "incremental":
        parts.append(f"incremental: {one_line(result.refresh_reason or '')}")
    if error := format_error(result):
        parts.append(shorten(one_line(error), _MAX_ERROR))
    if result.notes:
        parts.append(f"notes: {'; '.join(map(one_line, result.notes))}")
    return "  ".join(parts)


def format_target(target: TargetResult) -> str:
    name = f"target {one_line(target.system)}"
    parts = [f"{FAILED if target.has_failed else SUCCEEDED:<18} {name:<30} {target.duration_ms}ms"]
    if target.has_failed:
        parts.append(shorten(one_line(format_error(target)), _MAX_ERROR))
    elif target.tables or target.rows_deleted:
        parts.append(f"tables={len(target.tables)} inserted={target.rows_inserted} deleted={target.rows_deleted}")
    else:
        parts.append("up to date")
    if target.notes:
        parts.append(f"notes: {'; '.join(map(one_line, target.notes))}")
    return "  ".join(parts)


def format_rows(result: TableResult) -> str:
    if result.strategy == "view":
        return "checked"
    return f"inserted={result.rows_inserted} updated={result.rows_updated} deleted={result.rows_deleted}"


def format_days(days: list[str]) -> str:
    if len(days) <= 3:
        return f"days: {', '.join(sorted(days))}"
    return f"days: {len(days)} from {min(days)} to {max(days)}"


def format_error(result: TableResult | TargetResult) -> str:
    return ": ".join(filter(None, [result.error_type, result.error_message]))
