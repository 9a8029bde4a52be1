"""Which rows have left a table and which have come between two of its versions.

The Delta log is the record of that. Each commit names the files and deletion vectors that went and came, and until a
vacuum the files still hold their rows, as they were before and after. Say a child has taken in the data version `aa`:

    version 7   aa -> bb    removes f, adds g              g is f with one row changed
    version 8               compacts g and h into i        no row changes, so it is passed over
    version 9   bb -> cc    deletes row 4 of i, adds j

Then f and row 4 of i went, and g and j came. The rows that f and g have in common are given with both signs, and cancel
in `merge/sql/signed.py`. If f is large, version 7 has a change record with just that row's two forms, which is read in
place of f and g.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

from pipetree_assets.config.column_names import own_column
from pipetree_assets.errors import ChangesLost
from pipetree_assets.table.files.changed_files import CAME as CAME
from pipetree_assets.table.files.changed_files import WENT as WENT
from pipetree_assets.table.files.changed_files import ChangedFile, ChangedFiles, Shape, changed_files
from pipetree_assets.table.log.delta_log import DeltaLog
from pipetree_assets.table.log.our_keys import DATA_VERSIONS, ERASE
from pipetree_assets.table.scan import Scan
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import before_erasures

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructType

    from pipetree_assets.table.workspace import Workspace

# The column that says whether a row `WENT` or `CAME`.
SIGN = own_column("sign")


@dataclass(frozen=True)
class Changes:
    # The rows are given under the names that this snapshot has for their columns.
    table: Snapshot
    _found: ChangedFiles

    @staticmethod
    def since(table: Snapshot, data_versions: Collection[str]) -> "Changes":
        """Starts where the table last had one of these. Raises `ChangesLost` if what followed is no longer known."""
        log, now = table.log, Shape.of(table.schema, table.partition_by)
        if table.state.data_version in data_versions:
            return Changes(table, ChangedFiles([], now))
        if table.base is None:
            return Changes(table, changed_files(table, versions_since(table, data_versions)))
        is_taken = table.base.state.data_version in data_versions
        before = [ChangedFile(file, WENT, Shape.of(log.schema, log.partition_by)) for file in log.files]
        uncommitted = [*before, *(ChangedFile(file, CAME, now) for file in table.files)]
        versions = range(0) if is_taken else versions_since(table, data_versions)
        return Changes(table, changed_files(table, versions, uncommitted))

    @staticmethod
    def of_commit(table: Snapshot) -> "Changes":
        """Gives what the commit of the snapshot's own version did."""
        return Changes(table, changed_files(table, range(table.version, table.version + 1)))

    def __bool__(self) -> bool:
        """Changes that are not empty may still all cancel."""
        return bool(self._found.files)

    def only(self, sign: int, table: Snapshot | None = None) -> "Changes":
        """Gives the rows of one sign, with the columns that `table` has."""
        files = [changed for changed in self._found.files if changed.sign == sign]
        return Changes(table or self.table, replace(self._found, files=files))

    @property
    def has_erasures(self) -> bool:
        """Whether rows were erased meanwhile. Those are gone for good, and so are not among the changes."""
        return self._found.has_erasures

    @property
    def alters_columns(self) -> bool:
        now = Shape.of(self.table.schema, self.table.partition_by)
        return any(shape != now for shape in [self._found.first_shape, *(each.shape for each in self._found.files)])

    @property
    def earlier_columns(self) -> set[str]:
        """Gives today's names of the columns that the table had before the changes."""
        names = [field["name"] for field in self._found.first_shape.schema["fields"]]
        return {column.name for column in self.table.columns.identify(names).values()}

    @property
    def days(self) -> set[date]:
        return {changed.file.day for changed in self._found.files if changed.file.day}

    @property
    def rows_to_read(self) -> float:
        """Estimates the number of signed rows."""
        per_byte = Scan.of(self.table).known_rows / max(sum(file.size for file in self.table.files), 1)
        return sum(each.rows or each.file.size * per_byte for each in self._found.files)

    def rows(self, work: "Workspace", schema: "StructType") -> "DataFrame":
        """Gives these of today's columns, and each row's `SIGN`. Equal rows may come with opposite signs."""
        from pyspark.sql import functions as F

        from pipetree_assets.engine.base import union

        alike = defaultdict(list)
        for changed in self._found.files:
            alike[changed.sign, repr(changed.shape), changed.file.partition_value].append(changed)
        parts = [(self._read(work, schema, files), files[0].sign) for files in alike.values()]
        parts = parts or [(work.read([], schema), 0)]
        return union([rows.select("*", F.lit(sign).cast("long").alias(SIGN)) for rows, sign in parts])

    def _read(self, work: "Workspace", schema: "StructType", alike: Sequence[ChangedFile]) -> "DataFrame":
        from pipetree_assets.table.files.picking import Picking, without_deleted_rows
        from pipetree_assets.table.files.projection import Projection

        shape, day = alike[0].shape, alike[0].file.partition_value
        projection = Projection.of_earlier(self.table.columns, schema, shape.schema, shape.partition_by)
        stored = projection.in_files(day)
        files = without_deleted_rows(work, [each.file for each in alike if each.positions is None], stored.names)
        if parts := [(each.file, each.positions) for each in alike if each.positions is not None]:
            positions = {number: its_positions for number, (_, its_positions) in enumerate(parts)}
            files += Picking(work, None, stored.names, positions).copy(list(enumerate(file for file, _ in parts)))
        return projection.apply(work.read_source(files, stored), day=day)


def versions_since(table: Snapshot, data_versions: Collection[str]) -> range:
    """Gives the versions after the latest at which the table had one of these data versions. They may be none."""
    log = table.log
    for version, info in log.history():
        before, after = info.get(DATA_VERSIONS) or (None, None)
        if after in data_versions or (
            after is None and any(_is_of_outside_write(log, version, t) for t in data_versions)
        ):
            return range(version + 1, log.version + 1)
        if before in data_versions or (
            before and info.get("operation") == ERASE and only_erased(data_versions, before)
        ):
            return range(version, log.version + 1)
    raise ChangesLost("its log no longer reaches back to the version that was last taken in")


def only_erased(taken: Collection[str], data_version: str) -> bool:
    """Whether nothing but erasures lies between one of the taken data versions and this one."""
    return before_erasures(data_version) in map(before_erasures, taken)


def _is_of_outside_write(log: DeltaLog, version: int, data_version: str) -> bool:
    """Another program's write puts its version behind our last token, which tells it from a dropped table's."""
    token, _, number = data_version.rpartition("+")
    if number != str(version):
        return False
    earlier = (info for each, info in log.history() if each < version and DATA_VERSIONS in info)
    return next((info[DATA_VERSIONS][1] == token for info in earlier), True)
