"""Decides which engine computes a piece of logic, and has it computed."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pyspark.sql import DataFrame

from pipetree_assets.engine.base import Note
from pipetree_assets.engine.dialect import GUARD_MESSAGE, Refused, guarding
from pipetree_assets.engine.errors import CUT_SHORT, classify, is_from_engine
from pipetree_assets.errors import LogicError, TransientError
from pipetree_assets.logic.computed_by import ComputedBy
from pipetree_assets.logic.handover.engines import Engines
from pipetree_assets.logic.handover.messages import Rows
from pipetree_assets.logic.handover.static_look import needs_spark
from pipetree_assets.logic.mistakes import explaining, require_no_mistake
from pipetree_assets.redaction import without_quoted_values

Result = TypeVar("Result")
# The embedded engine reads Delta tables and object stores by path. The local Spark has no jars for either.
_NO_CONNECTOR = re.compile(
    r"DATA_SOURCE_NOT_FOUND|TABLE_OR_VIEW_NOT_FOUND.*`delta`\.`|No FileSystem for scheme"
    r"|Class org\.apache\.hadoop\.fs\.\S+ not found"
)
ACCEPT_BY_KEY = "To accept the embedded engine's result, give the table `engine: embedded`."
ACCEPT_BY_STORING = "To accept the embedded engine's result, store the view and give it `engine: embedded`."
_LONGEST_CAUSE = 300


class _HandOver(BaseException):
    """Stops logic on the embedded engine. It is no `Exception`, so the logic's own `except Exception` lets it pass."""


@dataclass(frozen=True)
class Choice(Generic[Result]):
    engines: Engines
    # Each takes one engine's result. The first must have rows computed, as a failure may come only then.
    from_frame: Callable[[DataFrame], Result]
    from_files: Callable[[Rows], Result]
    note: Note
    # How the user asks for the embedded engine's result.
    how_to_accept: str = ACCEPT_BY_KEY

    def compute(self, table_key: str | None = None) -> tuple[Result, ComputedBy]:
        """`table_key` is the value of the table's key `engine`."""
        engines, task = self.engines, self.engines.task
        if engines.platform.settings.engine == "spark":
            with explaining(task):
                return self.from_frame(engines.on_own(lambda doubt: None)), ComputedBy.SPARK
        if table_key == "spark":
            if problem := engines.why_no_spark():
                raise LogicError(f"`engine: spark` needs Apache Spark, but {problem}.")
            return self.from_files(engines.on_local_spark()), ComputedBy.SPARK
        if table_key == "embedded":
            with guarding(False):
                return self._embedded(lambda: "the embedded engine was asked for", accepts_doubts=True)
        # A look at the text can be wrong, so without Spark the embedded engine gets its try.
        if task.logic.language == "python" and (name := needs_spark(task)) and not engines.why_no_spark():
            return self._hand_over(f"the logic uses `{name}`")
        try:
            return self._embedded(engines.why_no_spark, accepts_doubts=False)
        except _HandOver as stop:
            cause = str(stop)
        if task.logic.language == "python":
            self.note(
                f"{task.logic.path.name} was started on both engines, so its side effects may have happened twice; "
                "the table key `engine` settles on one"
            )
        return self._hand_over(cause)

    def _embedded(self, why_no_spark: Callable[[], str | None], *, accepts_doubts: bool) -> tuple[Result, ComputedBy]:
        """Raises `_HandOver` at a doubt or a failure, if `why_no_spark` gives None."""
        task, accept = self.engines.task, self.how_to_accept
        doubts: dict[str, None] = {}

        def judge(doubt: str) -> None:
            if (problem := why_no_spark()) is None:
                raise _HandOver(doubt)
            if not accepts_doubts:
                raise LogicError(
                    f"On the embedded engine, {doubt}. Apache Spark would compute this, but {problem}. {accept}"
                )

        def on_doubt(doubt: str) -> None:
            require_no_mistake(doubt, task)
            doubts[doubt] = None
            # Python must not act on a wrong result. SQL is read to its end, so a mistake shows before Spark starts.
            if task.logic.language == "python":
                judge(doubt)

        try:
            with explaining(task, self.engines.columns_read):
                frame = self.engines.on_own(on_doubt)
                for doubt in doubts:
                    judge(doubt)
                result = self.from_frame(frame)
        except Exception as error:
            if (cause := self._cause_of(error)) is None:
                raise
            if (problem := why_no_spark()) is None:
                raise _HandOver(cause) from None
            if cause.startswith(GUARD_MESSAGE):
                raise LogicError(f"T{cause[1:]}. Apache Spark would compute this, but {problem}. {accept}") from None
            advice = f"If the logic is right, Apache Spark would compute it, but {problem}."
            if isinstance(error, Refused):
                raise LogicError(" ".join([str(error), *getattr(error, "__notes__", []), advice])) from error
            error.add_note(advice)
            raise
        if self.engines.platform.engine.has_spilled(frame.sparkSession):
            twice = ", so its UDFs may have seen some rows twice" if task.logic.language == "python" else ""
            self.note(
                f"a query of the logic did not fit in memory and was run again to spill to disk{twice}; "
                "a higher --memory-limit is quicker"
            )
        for doubt in doubts:
            self.note(f"embedded engine: {doubt}; Apache Spark would compute this, but {why_no_spark()}")
        return result, ComputedBy.EMBEDDED_IN_DOUBT if doubts else ComputedBy.EMBEDDED

    def _cause_of(self, error: Exception) -> str | None:
        """Says why Spark should try. It should not after a sure mistake, the logic's own error or a lost connection."""
        if not (isinstance(error, Refused) or is_from_engine(error)):
            return None
        failure = classify(error, None, self.engines.platform.redact)
        if isinstance(failure, TransientError) and CUT_SHORT not in str(failure):
            return None
        # The cause goes into a note, and may quote a value of a `pii` column.
        line = without_quoted_values(str(failure).partition("\n")[0])
        if GUARD_MESSAGE in line:
            return line[line.index(GUARD_MESSAGE) :]
        shortened = line if len(line) <= _LONGEST_CAUSE else f"{line[:_LONGEST_CAUSE]}..."
        return f"the embedded engine failed: {shortened}"

    def _hand_over(self, cause: str) -> tuple[Result, ComputedBy]:
        self.note(f"handed over to Apache Spark: {cause}")
        try:
            rows = self.engines.on_local_spark()
        except LogicError as error:
            if _NO_CONNECTOR.search(str(error)):
                raise LogicError(
                    f"This logic needs Apache Spark, as {cause}. The local one can't read Delta tables or object "
                    f"stores by path, so use --engine spark. {self.how_to_accept}"
                ) from None
            raise
        return self.from_files(rows), ComputedBy.SPARK
