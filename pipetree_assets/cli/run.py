"""`pipetree run`."""

import json
import logging
import sys
import warnings
from contextlib import nullcontext, redirect_stdout
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from pipetree_assets.cli import options
from pipetree_assets.cli.invocation import Invocation, opened
from pipetree_assets.config.durations import parse_duration
from pipetree_assets.errors import UsageError
from pipetree_assets.graph.remarks import remarks
from pipetree_assets.partitions.options import RunMode
from pipetree_assets.pipeline.request import RunRequest, make_request
from pipetree_assets.report.difference import Difference, format_difference, format_markdown
from pipetree_assets.report.digest import format_digest, format_json, one_line
from pipetree_assets.report.progress import Progress
from pipetree_assets.results import SKIPPED, RunDigest, TableResult
from pipetree_assets.watching import RETAIN_VERSIONS

_RUN_OPTIONS = ("run_mode", "partition_detection", "start_date", "end_date", "window_days")
_FOR_ONE_RUN = {*_RUN_OPTIONS, "run_options", "init", "accept_deletes", "dry_run", "changed", "defer", "live_html"}
_FOR_WATCHING = {"every", "retain_versions"}
_PAGE_START_BYTES = 1 << 16


@click.command()
@options.pipeline
@options.selection
@click.option("--changed", is_flag=True, help="Only tables that differ from those of --defer, and their dependents.")
@click.option("--defer", metavar="PLACE", help="Read the parents that the warehouse lacks from this one.")
@click.option("--init", is_flag=True, help="Rebuild the selected tables from empty, which discards their history.")
@click.option("--yes", is_flag=True, help="With --init: don't ask.")
@click.option("--accept-deletes", metavar="TABLE", multiple=True, help="Let this table past its guard in this run.")
@click.option("--dry-run", is_flag=True, help="Report what would happen, and write nothing.")
@click.option(
    "--diff",
    type=click.Choice(["text", "markdown"], case_sensitive=False),
    is_flag=False,
    flag_value="text",
    help="With --dry-run: show the rows that would come, go and change.",
)
@click.option("--run-mode", metavar="MODE", help=f"Which days to build: {', '.join(RunMode)}.  [default: auto]")
@click.option(
    "--partition-detection/--no-partition-detection", default=None, help="Rebuild what has changed.  [default: on]"
)
@click.option("--start-date", metavar="DAY", help="For range.")
@click.option("--end-date", metavar="DAY", help="For range; included.")
@click.option("--window-days", metavar="N", help="For incremental, first and last.")
@click.option("--run-options", metavar="JSON", default="{}", help="The five above as one object. Flags win.")
@click.option("--watch", is_flag=True, help="Stay up, and build whenever a source has something new.")
@click.option("--every", metavar="DURATION", help="With --watch: also read the sources that can't be listed, as 5m.")
@click.option(
    "--retain-versions",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"With --watch: how many versions of a table stay readable.  [default: {RETAIN_VERSIONS}]",
)
@options.place
@click.option("--max-workers", type=click.IntRange(min=1), default=4, show_default=True, help="Tables built at once.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the digest.")
@click.option("--hide-skipped", is_flag=True, help="Leave skipped tables out of the digest.")
@click.option("--live-html", metavar="FILE", help="Keep a page of the graph up to date during the run.")
@click.option("--verbose", is_flag=True, help="Show Dagster's and the engine's logs.")
def run(call: Invocation, diff: str | None, live_html: str | None, verbose: bool, **arguments: Any) -> None:
    """Build the selected tables."""
    if diff and not call.dry_run:
        raise UsageError("--diff goes with --dry-run. For a run that has written, use `pipetree show TABLE --run ID`.")
    if diff == "markdown" and arguments["as_json"]:
        raise UsageError("Give either --json or --diff markdown.")
    every = _judge_watch_flags(arguments["watch"], arguments["every"])
    if live_html and Path(live_html).is_file():
        _require_own_page(Path(live_html))
    flags = {name: arguments[name] for name in _RUN_OPTIONS if arguments[name] is not None}
    request_for = partial(
        make_request,
        selection=call.selection,
        place=call.place,
        init=arguments["init"],
        max_workers=arguments["max_workers"],
        dry_run=call.dry_run,
        run_options=_json_object(arguments["run_options"]) | flags,
        defer=arguments["defer"],
        changed=arguments["changed"],
        accept_deletes=arguments["accept_deletes"],
    )
    request = request_for(call.graph)
    if request.defer or request.changed:
        from pipetree_assets.pipeline.deferring import with_production

        with opened(request.settings) as platform:
            request = with_production(request, platform)
    if request.init and not (call.yes or request.dry_run):
        _ask_before_discarding(request)
    for remark in remarks(call.graph) if request.dry_run else ():
        click.echo(f"NOTE {one_line(remark)}", err=True)
    page = None
    if live_html:
        from pipetree_assets.report.live_page import LivePage

        page = LivePage(live_html, request.graph, request.steps, dry_run=request.dry_run)
    logging.getLogger("pipetree_assets").setLevel(logging.DEBUG if verbose else logging.NOTSET)
    if not verbose:
        warnings.simplefilter("ignore")
        logging.getLogger().addHandler(logging.NullHandler())
    from pipetree_assets.orchestration.dagster_private import import_storage_configs_alone

    import_storage_configs_alone()
    if arguments["watch"]:
        from pipetree_assets.cli.watch import watch

        settings = {"retain_versions": arguments["retain_versions"] or RETAIN_VERSIONS, "as_json": arguments["as_json"]}
        watch(request, lambda: request_for(call.reload()), every=every, verbose=verbose, **settings)
        return
    from pipetree_assets.cli.later_failures import note_later_failures
    from pipetree_assets.orchestration.launch import launch

    differences: dict[str, Difference] | None = {} if diff else None
    # What users' logic prints must not mix with the digest.
    with page or nullcontext(), Progress(len(request.steps)) as progress, redirect_stdout(sys.stderr):

        def on_result(result: TableResult) -> None:
            progress.update(result)
            if page:
                page.update(result)

        digest = launch(request, verbose=verbose, on_result=on_result, differences=differences)
        if request.dry_run:
            digest = note_later_failures(request, digest)
        if page:
            page.finish(digest)
    if arguments["hide_skipped"]:
        digest = replace(digest, results={fqn: r for fqn, r in digest.results.items() if r.status != SKIPPED})
    click.echo(_report(request, digest, differences, "json" if arguments["as_json"] else diff))
    sys.exit(digest.exit_code)


def _judge_watch_flags(is_watching: bool, every: str | None) -> timedelta | None:
    """Refuses the flags that don't go together with or without `--watch`, and gives the duration of `--every`."""
    context = click.get_current_context()
    for option in context.command.params:
        if context.get_parameter_source(option.name or "") is not ParameterSource.COMMANDLINE:
            continue
        if is_watching and option.name in _FOR_ONE_RUN:
            raise UsageError(f"{option.opts[0]} is for one run, and --watch makes many. Make that run first.")
        if not is_watching and option.name in _FOR_WATCHING:
            raise UsageError(f"{option.opts[0]} goes with --watch.")
    try:
        duration = None if every is None else parse_duration(every)
    except ValueError as error:
        raise UsageError(f"--every: {error}.") from None
    if duration is not None and duration < timedelta(seconds=1):
        raise UsageError(f"--every is at least 1s, not {every}.")
    return duration


def _report(request: RunRequest, digest: RunDigest, differences: dict[str, Difference] | None, form: str | None) -> str:
    found = dict(sorted((differences or {}).items()))
    if form == "json":
        return format_json(
            digest, **({} if differences is None else {"diff": {fqn: asdict(d) for fqn, d in found.items()}})
        )
    if form == "markdown":
        return format_markdown(digest, found, request.abandoned)
    return "\n\n".join([format_digest(digest), *(format_difference(*item) for item in found.items())])


def _ask_before_discarding(request: RunRequest) -> None:
    from pipetree_assets.pipeline.discarding import history_at_stake

    with opened(request.settings) as platform:
        at_stake = history_at_stake(request.graph, platform.warehouse, request.selected)
    if at_stake:
        lines = (f"{fqn:<30} {discarded}" for fqn, discarded in at_stake.items())
        click.echo("\n  ".join(["--init discards this, and loads only what the sources have today:", *lines]), err=True)
        if not sys.stdin.isatty():
            raise UsageError("Nothing was run, as there is no terminal to ask on. To discard that history, add --yes.")
        click.confirm("Go ahead?", abort=True, err=True)


def _require_own_page(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(_PAGE_START_BYTES)
    if start and not (start.startswith(b"<!doctype html>") and b" data-live" in start):
        raise UsageError(f"--live-html would replace {path}, which is no page of a run. Name another file.")


def _json_object(text: str) -> dict[str, Any]:
    try:
        found = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        found = error
    if not isinstance(found, dict):
        raise UsageError(f'--run-options takes one JSON object, such as {{"run_mode": "full"}}. It got: {text}')
    return found
