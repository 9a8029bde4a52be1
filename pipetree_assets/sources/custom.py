"""A source that is read by the user's own class."""

import copy
import importlib
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pipetree_assets.config.model import Strategy, Table
from pipetree_assets.engine.user_code import importable
from pipetree_assets.errors import PipetreeError, SourceError, TransientError, did_you_mean
from pipetree_assets.sources.base import Extract, Reader
from pipetree_assets.sources.incremental import Value, read_since
from pipetree_assets.sources.staging import stage_pages

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class SourceContext:
    """The `read` method of a custom source is given this."""

    table: Table
    # `name`, `type` and the system's other keys, as written: pass secrets through `resolve`.
    system: SimpleNamespace
    # The pipeline file's folder.
    base_dir: Path
    init: bool
    # With `source.incremental`, the lowest value to read. None means every row.
    since: Value | None
    # Replaces every `{secret: ...}` and `{env: ...}` in a value.
    resolve: Callable[[Any], Any] = field(repr=False)
    _start_spark: Callable[[], "SparkSession"] = field(repr=False)

    @property
    def spark(self) -> "SparkSession":
        return self._start_spark()


class CustomReader(Reader):
    def read(self, days: Sequence[date] | None = None) -> Extract:
        return read_since(self.request, self._read)

    def _read(self, since: Value | None) -> Extract:
        request, system = self.request, self.request.system
        self._path = str(request.resolve(system.options["class"]))
        context = SourceContext(
            request.table,
            SimpleNamespace(**{"name": system.name, "type": system.type, **copy.deepcopy(system.options)}),
            request.base_dir,
            request.init,
            since,
            request.resolve,
            request.spark,
        )
        with importable(request.base_dir):
            with self._users_errors():
                result = self._instance().read(context)
            sql = sys.modules.get("pyspark.sql")
            if not (sql and isinstance(result, sql.DataFrame)):
                return self._from_pieces(result, is_whole=since is None)
            if result.isStreaming:
                raise SourceError(f"`{self._path}` returned a streaming DataFrame. Use `spark.read`, not `readStream`.")
            return Extract(result)

    def _instance(self) -> Any:
        module_name, _, class_name = self._path.replace(":", ".").rpartition(".")
        if not all(part.isidentifier() for part in (*module_name.split("."), class_name)):
            raise SourceError(f"`class` is `{self._path}`. Write a dotted path, such as `readers.crm.Customers`.")
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if not f"{module_name}.".startswith(f"{error.name}."):
                raise
            raise SourceError(
                f"`{self._path}` can't be loaded: module `{module_name}` is neither in {self.request.base_dir} "
                "nor installed."
            ) from None
        if not hasattr(module, class_name):
            raise SourceError(f"Module `{module_name}` has no `{class_name}`.{did_you_mean(class_name, dir(module))}")
        source = getattr(module, class_name)
        if not callable(getattr(source, "read", None)):
            raise SourceError(f"`{self._path}` must be a class with a method `read(self, ctx)`.")
        return source()

    def _from_pieces(self, result: Any, *, is_whole: bool) -> Extract:
        rest = self._pieces(result)
        first = list(islice(rest, 1))
        if not first and self.request.table.strategy is Strategy.REPLACE:
            raise SourceError(f"`{self._path}` gave nothing. To empty the table, give an Arrow table without rows.")
        pieces = chain(first, rest)
        if not (first and isinstance(first[0], pa.RecordBatch)):
            from pipetree_assets.sources.files.json.records import read_records

            return read_records(self.request, self._all(Mapping, pieces), f"`{self._path}`", {}, is_whole=is_whole)
        return Extract(stage_pages(self._all(pa.RecordBatch, pieces), self.request.staging, self.request.note))

    def _pieces(self, result: Any) -> Iterator[Any]:
        """Dicts and Arrow batches. Each Arrow stream starts with an empty batch, which has its columns."""
        is_whole = hasattr(result, "__arrow_c_stream__") or isinstance(result, str | bytes | Mapping)
        with self._users_errors():
            for piece in result if isinstance(result, Iterable) and not is_whole else [result]:
                if not hasattr(piece, "__arrow_c_stream__"):
                    yield from piece if isinstance(piece, list | tuple) else [piece]
                    continue
                # Through the C interface, a reader's exception would lose its type.
                stream = piece if isinstance(piece, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(piece)
                yield pa.RecordBatch.from_pylist([], stream.schema)
                yield from stream

    def _all(self, kind: type, pieces: Iterable[Any]) -> Iterator[Any]:
        for piece in pieces:
            if not isinstance(piece, kind):
                raise SourceError(
                    f"`{self._path}` gave {type(piece).__name__}. `read` must return a Spark DataFrame, or else give "
                    "either Arrow data or dicts, one by one or in lists."
                )
            yield piece

    @contextmanager
    def _users_errors(self) -> Iterator[None]:
        try:
            yield
        except PipetreeError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            module = getattr(sys.modules.get(self._path.replace(":", ".").rpartition(".")[0]), "__file__", None)
            own = [f for f in frames if f.filename == module or Path(f.filename).parent == self.request.base_dir]
            where = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
            kind = TransientError if isinstance(error, ConnectionError | TimeoutError) else SourceError
            raise kind(f"`{self._path}` failed{where}: {type(error).__name__}: {error}") from error
