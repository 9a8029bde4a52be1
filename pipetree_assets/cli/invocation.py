"""What a command makes of the options that it shares with others: its tables, its warehouse and its consent."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from pipetree_assets.errors import PipetreeError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.selection import select_tables
from pipetree_assets.logic.settings import Settings, settle
from pipetree_assets.report.digest import one_line

if TYPE_CHECKING:
    from pipetree_assets.commands.alteration import Alteration
    from pipetree_assets.logic.platform import Platform
    from pipetree_assets.pipeline.run import Run
    from pipetree_assets.table.run_log import Move


@dataclass(frozen=True)
class Invocation:
    graph: Graph
    # The arguments of `select_tables` and of `settle`, as far as the command has options for them.
    selection: Mapping[str, Any]
    place: Mapping[str, Any]
    # Reads the pipeline's files again.
    reload: Callable[[], Graph]
    yes: bool = False
    dry_run: bool = False

    def selected(self, *, with_views: bool = False) -> list[str]:
        return select_tables(self.graph, **self.selection, with_views=with_views)

    def open_platform(self) -> AbstractContextManager["Platform"]:
        return opened(settle(self.graph.pipeline.base_dir, **self.place))

    @contextmanager
    def open_run(self, settings: Settings | None = None) -> Iterator["Run"]:
        """A command that changes stored tables does so as a run of its own."""
        from pipetree_assets.pipeline.run import Run
        from pipetree_assets.sources.secrets import Secrets
        from pipetree_assets.table import clock

        with opened(settings) if settings else self.open_platform() as platform, platform.classifying_errors():
            yield Run(self.graph, platform, Secrets(redactor=platform.redact), clock.now())

    def offer(
        self,
        run: "Run",
        title: str,
        alterations: Sequence["Alteration"],
        remarks: Sequence[str] = (),
        move: "Move | None" = None,
    ) -> bool:
        """Prints the plan, and carries it out if the user agrees. Returns False in a dry run."""
        from pipetree_assets.commands.alteration import carry_out

        click.echo(title)
        for alteration in alterations:
            for place, line in enumerate(alteration.plan):
                click.echo(f"  {'' if place else alteration.fqn:<30} {one_line(run.redact(line))}")
        for remark in remarks:
            click.echo(one_line(remark))
        if self.dry_run:
            click.echo("Dry run: nothing was changed.")
            return False
        if not self.yes:
            click.confirm("Go ahead?", abort=True, err=True)
        carry_out(run, alterations, move)
        return True


@contextmanager
def opened(settings: Settings) -> Iterator["Platform"]:
    """Opens the warehouse. An error inside comes out as one line, with no traceback and no secret."""
    from pipetree_assets.orchestration.spark_session import open_platform
    from pipetree_assets.report.failures import describe

    # The libraries' warnings mean nothing to a user.
    with warnings.catch_warnings(action="ignore"), closing(open_platform(settings)) as platform:
        try:
            yield platform
        except (BrokenPipeError, click.Abort, click.ClickException):
            raise
        except Exception as error:
            if isinstance(error, PipetreeError) and not error.reported_as:
                error.args = (one_line(platform.redact(str(error))),)
                raise
            failure = describe(error, platform.redact)
            raise PipetreeError(one_line(f"{failure.type}: {failure.message}")) from None
