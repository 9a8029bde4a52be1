"""`pipetree pin`."""

import click

from pipetree_assets.cli import options
from pipetree_assets.cli.invocation import Invocation
from pipetree_assets.errors import UsageError


@click.command()
@options.pipeline
@click.argument("name", required=False)
@click.option("--remove", is_flag=True, help="Remove the pin. The next `maintain` deletes what only it needed.")
@click.option("--as-of", metavar="TIME|RUN", help="Pin an earlier state, while it can still be read.")
@options.warehouse
def pin(call: Invocation, name: str | None, remove: bool, as_of: str | None) -> None:
    """Keep the published state under a name, for `sql --as-of NAME`. Without a name, list the pins."""
    if remove and as_of is not None:
        raise UsageError("Give either --remove or --as-of.")
    if name is None and (remove or as_of is not None):
        raise UsageError("Name the pin.")
    from pipetree_assets.commands.pins import add_pin, list_pins, remove_pin

    with call.open_platform() as platform:
        warehouse = platform.warehouse
        if name is None:
            lines = [f"{each:<30} {description}" for each, description in list_pins(warehouse)]
            click.echo("\n".join(lines) or "There are no pins.")
        elif remove:
            remove_pin(warehouse, name)
            click.echo(f"Removed the pin {name}.")
        else:
            state = add_pin(warehouse, name, as_of)
            click.echo(f"Pinned {len(state.tables)} table(s) as {name}, {state.origin}.")
            if state.held_back:
                click.echo(f"The pin lacks what was held back of {', '.join(sorted(state.held_back))}.")
