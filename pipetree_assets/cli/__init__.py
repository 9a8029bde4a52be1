"""The `pipetree` command: argument parsing and printing."""

import gc
import logging
import os
import signal
import sys
import warnings
from collections import UserDict
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any

import click

from pipetree_assets.errors import PipetreeError, UsageError
from pipetree_assets.redaction import Redactor
from pipetree_assets.report.digest import one_line, printable

INTERRUPTED = 130
_redact = Redactor()
# Each command's module and function.
_HOMES = {
    "discover": "discover:discover",
    "drop": "changing:drop",
    "erase": "erase:erase",
    "explain": "inspect:explain",
    "freshness": "inspect:freshness",
    "graph": "inspect:draw",
    "import": "importing:import_",
    "maintain": "changing:maintain",
    "migrate": "changing:migrate",
    "new": "new:new",
    "pin": "pin:pin",
    "rollback": "changing:rollback",
    "run": "run:run",
    "schema": "inspect:schema",
    "show": "query:show",
    "sql": "query:sql",
    "test": "testing:test",
    "validate": "inspect:validate",
    "verify": "verify:verify",
}


def start() -> None:
    """The process starts here."""
    # Start-up makes a million objects that live to the end. Tracing them again and again costs most of a second.
    gc.set_threshold(500_000, 20, 20)
    # NumPy starts a thread for each core, and each would spin for a tenth of a second before it goes to sleep.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # A closed terminal ends a run as Ctrl-C does, with its run log. Under nohup, it is ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        main(prog_name="pipetree")
    except SystemExit as stop:
        gc.freeze()
        if stop.code == INTERRUPTED:
            # An orderly exit would wait for a query that did not heed the interrupt.
            sys.stdout.flush()
            os._exit(INTERRUPTED)
        raise


class _ImportedOnUse(UserDict[str, Any]):
    """Only the chosen command is imported, and not until `start` has set the process up."""

    def __getitem__(self, name: str) -> click.Command:
        return resolve_name(f"{__name__}.{self.data[name]}")


class _Commands(click.Group):
    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """Click would take the flag in `--live-html --dry-run` for a file's name, and make a real run."""
        name, command, rest = super().resolve_command(ctx, args)
        options = [option for option in command.params if isinstance(option, click.Option)] if command else []
        # `--diff` has a value of its own for when none follows.
        valued = {flag for o in options if not (o.is_flag or isinstance(o.flag_value, str)) for flag in o.opts}
        for flag, value in pairwise(rest):
            if flag in valued and (value.startswith("--") or value == "-h"):
                raise UsageError(f"{flag} needs a value, and {value} follows it. If that is it, write {flag}={value}.")
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            raise
        except (PipetreeError, OSError) as error:
            click.echo(f"Error: {printable(_redact(str(error)))}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)


class _OneLine(logging.Formatter):
    """A warning may quote data, which must not pass for a line of ours."""

    def format(self, record: logging.LogRecord) -> str:
        return one_line(_redact(super().format(record)))


@click.group(
    cls=_Commands,
    commands=_ImportedOnUse(_HOMES),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="pipetree-assets")
def main() -> None:
    """Builds the lakehouse tables that a YAML file describes."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(levelname)s %(message)s"))
    logger = logging.getLogger("pipetree_assets")
    logger.addHandler(handler)
    context = click.get_current_context()
    context.call_on_close(lambda: logger.removeHandler(handler))
    # Commands may silence the libraries' warnings, but only until they end.
    context.with_resource(warnings.catch_warnings())
