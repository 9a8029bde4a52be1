"""Sends the published state to each target, at the end of a run or of a command that changes tables.

A target that has been sent to leaves an empty file in `_meta/targets`. So it is visited once more after the last
`publish_to` has gone, and `erase` can tell of one that is out of reach.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from urllib.parse import quote, unquote

from pipetree_assets.config.pipeline import System
from pipetree_assets.config.targets import TARGET_URLS, target_kind
from pipetree_assets.errors import PipetreeError, TargetError, TransientError
from pipetree_assets.pipeline.run import Interrupted, Run
from pipetree_assets.report.failures import describe
from pipetree_assets.results import TargetResult
from pipetree_assets.storage import Location
from pipetree_assets.table.state.model import fingerprint, new_token
from pipetree_assets.targets.database import TargetDatabase
from pipetree_assets.targets.plan import plan_for


def send_to_targets(
    run: Run, *, only_known: bool = False, around_each: Callable[[], AbstractContextManager[None]] = nullcontext
) -> dict[str, TargetResult]:
    """A target that fails keeps no other from its turn.

    A command passes `only_known`: it can't tell a developer's warehouse, whose runs were all deferred, from another.
    """
    if run.dry_run or run.production:
        return {}
    results = {}
    for system in _targets(run, only_known=only_known):
        started = time.monotonic()
        result = TargetResult(system.name)
        try:
            with around_each():
                _send(run, system, result)
        except Exception as error:
            failure = describe(error, run.redact)
            cause = "The run was interrupted." if isinstance(error, Interrupted) else failure.message
            result = TargetResult(system.name, error_type=failure.type, error_message=cause)
        if result.error_message:
            result.error_message = f"{result.error_message.rstrip('.')}. Once the cause is gone, a run catches up."
        result.duration_ms = round((time.monotonic() - started) * 1000)
        results[system.name] = result
    return results


def what_stays_in_targets(run: Run) -> Iterator[str]:
    """Gives sentences for the plan of an erasure."""
    systems, reached = _targets(run, only_known=True), set()
    for system in systems:
        # A URL that can't be looked up fails when it is sent to.
        with suppress(PipetreeError):
            reached.add(_receipt(run, system, _url(run, system)).name)
    if systems:
        yield (
            f"The copies in {', '.join(system.name for system in systems)} follow at once. A deleted row's bytes STAY "
            "in the database's files: in PostgreSQL until VACUUM FULL, and in a DuckDB file until it is copied to a "
            "new one with COPY FROM DATABASE."
        )
    for name, file in _receipts(run):
        if file.name not in reached:
            yield (
                f"The rows STAY in a database that was the target `{name}`, and that the file no longer leads to. "
                f"Drop its copies there, and then delete {file}."
            )


def _targets(run: Run, *, only_known: bool) -> list[System]:
    """Gives the systems that have been sent to, and those that are to be."""
    systems = [system for system in run.graph.pipeline.systems.values() if system.type == "sql"]
    names = set() if only_known else _named_targets(run)
    # A run goes on to its report whatever the store does, and the next one looks again.
    with nullcontext() if only_known else suppress(OSError, TransientError):
        names |= {name for name, _ in _receipts(run)} if systems else set()
    return [system for system in systems if system.name in names]


def _send(run: Run, system: System, result: TargetResult) -> None:
    url, warehouse = _url(run, system), run.platform.warehouse
    is_named, receipt = system.name in _named_targets(run), _receipt(run, system, url)
    if not (is_named or receipt.info()):
        return
    database = _open(run, system, url)
    # Two senders would each find a DuckDB file held by the other.
    with warehouse.turn(f"_meta.target.{fingerprint(system.name)}", run.stop_if_cancelled):
        with database.reading():
            plan = plan_for(run, system.name, database)
        held = plan.held
        if (held or plan.is_due) and not receipt.info():
            with suppress(FileExistsError):
                receipt.create(b"")
        if plan.is_due and plan.originals.warehouse_id:
            held = _ship(run, database, result)
    result.notes += [
        f"{entry.name} is not declared, so its copy STAYS as it is, also after `erase`, until you drop it there"
        for entry in plan.undeclared
    ]
    if not (is_named or held):
        receipt.delete()


def _ship(run: Run, database: TargetDatabase, result: TargetResult) -> int:
    """Gives the number of copies from before that are still there."""
    from pipetree_assets.targets.shipping import Shipping

    # `erase` and `maintain` clear what a killed run leaves there.
    staging = run.platform.warehouse.dry_runs / new_token()
    work = run.platform.workspace(staging)
    try:
        with database.writing():
            # Only a state that is read under the lock can't be older than the one that was sent last.
            plan = plan_for(run, result.system, database)
            return plan.held - len(Shipping(run, work, database, plan, result).carry_out())
    finally:
        with suppress(OSError, TransientError):
            staging.delete()


def _named_targets(run: Run) -> set[str]:
    return {name for table in run.graph.pipeline.declared.values() for name in table.publish_to}


def _url(run: Run, system: System) -> str:
    return str(run.secrets.resolve(system.options["url"])).strip()


def _open(run: Run, system: System, url: str) -> TargetDatabase:
    match target_kind(url):
        case "postgres":
            from pipetree_assets.targets.postgres.database import PostgresTarget

            return PostgresTarget(url, run.pause)
        case "duckdb":
            from pipetree_assets.targets.duckdb_file import DuckDbFile

            return DuckDbFile(system.folder / url.partition(":///")[2], run.pause)
    raise TargetError(f"Its `url` must look like {TARGET_URLS}.")


def _receipt(run: Run, system: System, url: str) -> Location:
    """It is named by the system and the database's address. Another user or password makes no other target."""
    address = re.sub(r"^[^/]*//(.*@)?|\?.*", "", url)
    return run.platform.warehouse.targets_folder / f"{quote(system.name, safe='')}.{fingerprint(address)[:8]}"


def _receipts(run: Run) -> list[tuple[str, Location]]:
    files = run.platform.warehouse.targets_folder.children()[1]
    return [(unquote(file.path.rpartition(".")[0]), file.location) for file in files if not file.path.startswith(".")]
