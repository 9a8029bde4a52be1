"""Lets UDFs on Apache Spark import the modules beside the pipeline file, as they can on the embedded engine."""

import hashlib
import os
import threading
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark import SparkContext

from pipetree_assets.engine.pyspark_private.jvm import replace_worker_paths

_lock = threading.Lock()
_shipped: Counter[tuple[str, str]] = Counter()
_MARK = "PIPETREE_MODULES"


def is_local(context: SparkContext) -> bool:
    return str(context.master).startswith("local")


def pack_modules(folder: Path, into: Path) -> Path:
    """An archive of the Python files that can be imported from `folder`, named after its content."""
    sources = {}
    for place, folders, names in os.walk(folder):
        is_foreign = "pyvenv.cfg" in names or "_delta_log" in folders or "conda-meta" in folders
        folders[:] = [] if is_foreign and Path(place) != folder else sorted(filter(str.isidentifier, folders))
        for file in (Path(place, name) for name in sorted(names) if name.endswith(".py")):
            sources[file.relative_to(folder)] = file.read_bytes()
    archive = into / f"modules_{hashlib.sha256(repr((folder, sources)).encode()).hexdigest()[:16]}.zip"
    if not archive.exists():
        with zipfile.ZipFile(archive, "w") as packed:
            # A package without __init__.py is found only by an entry for its folder.
            for package in sorted({parent for path in sources for parent in path.parents[:-1]}):
                packed.mkdir(package.as_posix())
            for path, content in sources.items():
                packed.writestr(path.as_posix(), content)
    return archive


@contextmanager
def on_workers(context: SparkContext, folder: Path, archive: Path) -> Iterator[None]:
    """UDFs made meanwhile import from the folder, or on a cluster from its archive.

    `addPyFile` would do so for good, and its workers would keep a module's old code after an edit.
    """
    entry = str(folder) if is_local(context) else archive.name
    if entry == archive.name:
        context.addFile(archive.as_uri())
    _ship(context, archive, entry, +1)
    try:
        yield
    finally:
        _ship(context, archive, entry, -1)


def _ship(context: SparkContext, archive: Path, entry: str, users: int) -> None:
    with _lock:
        _shipped[archive.stem, entry] += users
        stems, entries = {stem for stem, _ in +_shipped}, {path for _, path in +_shipped}
        replace_worker_paths(context, {entry, *entries}, entries)
        # Spark reuses a worker only for the same environment, so a changed mark keeps old modules out.
        marks = {_MARK: ",".join(sorted(stems))} if stems else {}
        context.environment = {name: value for name, value in context.environment.items() if name != _MARK} | marks
