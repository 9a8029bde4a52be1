"""Lets the targets follow a command that changes tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from pipetree_assets.cli.invocation import Invocation
from pipetree_assets.report.digest import format_target

if TYPE_CHECKING:
    from pipetree_assets.pipeline.run import Run


@contextmanager
def publishing_run(call: Invocation) -> Iterator["Run"]:
    """Even a command that finds nothing left to do sends, so that to repeat it mends a target's failure."""
    from pipetree_assets.targets.sending import send_to_targets

    with call.open_run() as run:
        yield run
        results = [] if call.dry_run else list(send_to_targets(run, only_known=True).values())
    for result in results:
        click.echo(format_target(result))
    if any(result.has_failed for result in results):
        raise click.ClickException("The warehouse is changed, but a target still has the former rows.")
