"""The warehouse and its engine, for the commands that are not a run."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import click

from pipetree_assets.errors import PipetreeError
from pipetree_assets.logic.settings import Settings
from pipetree_assets.report.digest import one_line

if TYPE_CHECKING:
    from pipetree_assets.logic.platform import Platform


@contextmanager
def opened(settings: Settings) -> Iterator["Platform"]:
    """An error within comes out as a failed table's would: one line, with no traceback and no secret."""
    from pipetree_assets.orchestration.spark_session import open_platform
    from pipetree_assets.report.failures import describe

    with closing(open_platform(settings)) as platform:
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
