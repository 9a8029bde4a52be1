"""The table's rows on their way from the layout that is stored to the one that is declared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import BatchError, did_you_mean
from pipetree_assets.merge import StoredRows
from pipetree_assets.merge.judging.refusals import Judge
from pipetree_assets.merge.schema.layout import Field
from pipetree_assets.merge.sql.frames import with_values
from pipetree_assets.merge.sql.windows import with_window_values

# Starts each line of a plan that needs the user's consent.
LOSES = "LOSES"


@dataclass(frozen=True)
class Draft:
    # The table as it is stored, with the settings that it was built with.
    before: StoredRows
    # Its layout is the declared one, as far as the steps have got.
    after: StoredRows
    # The rows are under stored slots, without the unknown member. A column has the same slot before and after.
    frame: DataFrame
    plan: tuple[str, ...] = ()

    def saying(self, *lines: str) -> Self:
        return replace(self, plan=self.plan + lines)

    def setting(self, values: Mapping[str, str]) -> Self:
        """Computes these columns anew, or adds them."""
        return replace(self, frame=with_values(self.frame, values))

    def with_layout(self, **changes: Any) -> Self:
        return replace(self, after=replace(self.after, layout=replace(self.after.layout, **changes)))

    def setting_by_key(self, keys: Sequence[str], values: Mapping[str, str]) -> Self:
        """Sets columns to window functions that are partitioned by these keys."""
        return replace(self, frame=with_window_values(self.after.work, self.frame, self.before.count(), keys, values))

    def judge(self, *shown: Field) -> Judge:
        """Shows a row by the key that it has today, and by these columns."""
        return Judge.of(self.before.layout, "can't be migrated", {field.name: field.old for field in shown})

    def require(self, option: str, names: Sequence[str]) -> list[Field]:
        layout = self.after.layout
        for name in names:
            if not layout.named([name]):
                known = did_you_mean(name, [field.name for field in layout.fields])
                raise BatchError(
                    f"{layout.table.fqn} has no column `{name}` for {option}.{known} "
                    "Let a run with the old settings add it first, or declare its renamed_from."
                )
        return layout.named(names)

    def evaluate(
        self, frame: DataFrame, slots: Mapping[str, str], option: str, written: str
    ) -> tuple[DataFrame, T.DataType]:
        """Adds the user's expression as `computed`. `slots` has the frame's column for each name in it."""
        own = {name: f"_pipetree_{name}" for name in frame.columns}
        named = frame.selectExpr(
            *(f"{slot} as {quote(n)}" for n, slot in slots.items()), *(f"{n} as {own[n]}" for n in own)
        )
        try:
            key = self.after.target.table.engine
            expression = self.after.work.engine.table_expression(named, written, key, lambda note: None)
            frame = named.selectExpr(*(f"{own[name]} as {name}" for name in own), f"({expression}\n) as computed")
            return frame, frame.schema["computed"].dataType
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise BatchError(f"{option} `{written}` does not work on the stored columns: {cause}") from None
