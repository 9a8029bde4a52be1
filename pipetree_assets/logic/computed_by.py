"""Which engine's results a table may keep, so that a change of engine computes again what may be wrong."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from pipetree_assets.config.model import Table

# Raise this when a release corrects a result of the embedded engine. What it computed before is then computed again.
EMBEDDED_REVISION = 4


class ComputedBy(StrEnum):
    SPARK = "spark"
    EMBEDDED = "embedded"
    # Spark might have given other rows, but the table has `engine: embedded`.
    EMBEDDED_IN_DOUBT = "doubted"


@dataclass(frozen=True)
class EngineStamps:
    """A stamp is the word in `Inputs.engine` that says how rows were computed. It is empty if no engine matters."""

    table: Table
    # The run's engine, which also evaluates `delete_when`, checks and the other expressions among the table's keys.
    engine: str

    def of(self, computer: ComputedBy | None) -> str:
        """`computer` has computed the logic. None stands for the engine that the run or the table asks for."""
        if not (self.table.logic or self._has_expressions):
            return ""
        computer = computer or ComputedBy("spark" if self.engine == "spark" else self.table.engine or "embedded")
        is_all_spark = computer is ComputedBy.SPARK and (self.engine == "spark" or not self._has_expressions)
        return computer.value if is_all_spark else f"{computer}{EMBEDDED_REVISION}"

    def accepted(self) -> list[str]:
        """Lists the stamps of rows that may stay. Spark's may, unless the table has `engine: embedded`."""
        if self.engine == "spark" or not self.of(None):
            return [self.of(None)]
        embedded = [self.of(ComputedBy.EMBEDDED), self.of(ComputedBy.EMBEDDED_IN_DOUBT)]
        spark = [ComputedBy.SPARK.value, self.of(ComputedBy.SPARK)]
        if self.table.engine:
            return embedded if self.table.engine == "embedded" else spark
        return embedded[:1] + spark

    @cached_property
    def _has_expressions(self) -> bool:
        return bool(self.table.without_warnings().expressions)
