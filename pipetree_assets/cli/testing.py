"""`test`, which runs logic on given rows and stores nothing."""

import sys
import tempfile
from collections import Counter
from contextlib import redirect_stdout

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.invocation import Invocation, opened
from pipetree_assets.commands.testing.cases import read_suites
from pipetree_assets.errors import SelectionError
from pipetree_assets.logic.settings import Settings
from pipetree_assets.report.digest import one_line, printable


@click.command()
@options.pipeline
@options.selection
@options.engine
def test(call: Invocation) -> None:
    """Run the logic on the cases in tests/*.yaml. It needs no warehouse."""
    selected = call.selected(with_views=True)
    if not (suites := [suite for suite in read_suites(call.graph) if suite.fqn in selected]):
        raise SelectionError("None of the selected tables has a test.")
    from pipetree_assets.commands.testing.running import run_suite

    counts, output = Counter(passed=0, failed=0), sys.stdout
    with (
        tempfile.TemporaryDirectory(prefix="pipetree-") as scratch,
        opened(Settings(scratch, call.place["engine"] or "embedded")) as platform,
        # What users' logic prints must not mix with the results.
        redirect_stdout(sys.stderr),
    ):
        for suite in suites:
            for outcome in run_suite(call.graph, platform, suite):
                counts[verdict := "failed" if outcome.faults else "passed"] += 1
                place = f" ({outcome.case.place})" if outcome.faults else ""
                click.echo(f"{verdict}  {suite.fqn}: {one_line(outcome.case.name)}{place}", output)
                for line in printable("\n".join([*outcome.faults, *outcome.notes])).splitlines():
                    click.echo(f"  {line}", output)
    click.echo(f"{counts['passed']} passed, {counts['failed']} failed")
    click.get_current_context().exit(int(counts["failed"] > 0))
