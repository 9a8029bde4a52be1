"""Options that several commands share."""

import os
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

import click

from pipetree_assets.cli.invocation import Invocation
from pipetree_assets.config.document import Plain
from pipetree_assets.errors import UsageError
from pipetree_assets.graph.dependencies import load_graph
from pipetree_assets.logic.settings import ENGINES

Command = TypeVar("Command", bound=Callable[..., Any])
_USUAL_FILE = "pipeline.yaml"
_SELECTION = ("select", "tags", "exclude_tags", "with_dependents", "with_ancestors")
_PLACE = ("warehouse", "engine", "spark_conf", "catalog", "memory_limit")
_CONSENT = ("yes", "dry_run")


def _all(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def pairs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if any(not value.partition("=")[0].strip() or "=" not in value for value in values):
        raise click.BadParameter("write each setting as KEY=VALUE")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in values)}


def pipeline(command: Callable[..., None], *, needs_tables: bool = True) -> Callable[..., None]:
    """Adds `--config` and `--var`, and gives the command an `Invocation` in place of this module's options."""

    @click.option(
        "--config", metavar="FILE", envvar="PIPETREE_CONFIG", help="[default: $PIPETREE_CONFIG, or else pipeline.yaml]"
    )
    @click.option(
        "--var", "variables", multiple=True, metavar="NAME=VALUE", callback=pairs, help="Sets a variable; repeatable."
    )
    @wraps(command)
    def invoked(config: str | None, variables: dict[str, str], **arguments: Any) -> None:
        if not config and not os.path.exists(_USUAL_FILE):
            raise UsageError("There is no pipeline.yaml here. Name the file with --config, or in PIPETREE_CONFIG.")
        given = {name: Plain(text) for name, text in variables.items()}
        selection, place, consent = (
            {name: arguments.pop(name) for name in names if name in arguments}
            for names in (_SELECTION, _PLACE, _CONSENT)
        )
        load = partial(load_graph, config or _USUAL_FILE, given, needs_tables=needs_tables)
        command(Invocation(load(), selection, place, load, **consent), **arguments)

    return invoked


selection = _all(
    click.option("--select", multiple=True, metavar="TABLES", help="Names, or globs such as 'gold.*'; repeatable."),
    click.option("--tag", "tags", multiple=True, metavar="TAGS", help="Only tables with any of these tags."),
    click.option("--with-dependents", is_flag=True, help="Add everything downstream."),
    click.option("--with-ancestors", is_flag=True, help="Add everything upstream."),
    click.option(
        "--exclude-tag", "exclude_tags", multiple=True, metavar="TAGS", help="Leave out tables with these tags."
    ),
)
consent = _all(
    click.option("--yes", is_flag=True, help="Don't ask."),
    click.option("--dry-run", is_flag=True, help="Print the plan, and change nothing."),
)
warehouse = click.option(
    "--warehouse",
    metavar="PLACE",
    help="A folder or an s3://, az:// or abfss:// URL.  [default: warehouse/ beside the file]",
)
memory_limit = click.option("--memory-limit", metavar="SIZE", help="Of the embedded engine, such as 4GB.")
engine = click.option("--engine", type=click.Choice(ENGINES, case_sensitive=False), help="[default: embedded]")
place = _all(
    warehouse,
    engine,
    click.option("--spark-conf", multiple=True, metavar="K=V", callback=pairs, help="A Spark setting; repeatable."),
    click.option("--catalog", metavar="NAME", help="With spark: also register each table in this catalog."),
    memory_limit,
)
