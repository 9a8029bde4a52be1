"""Runs a file-based reader on real files, with no engine."""

import json
import uuid
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pipetree_assets.config.model import Source, Table
from pipetree_assets.config.pipeline import System
from pipetree_assets.sources.base import ReadRequest
from pipetree_assets.sources.files.reader import FileSourceReader
from pipetree_assets.storage import LocalLocation, locate


@dataclass
class Folder:
    root: Path
    notes: list = field(default_factory=list)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def request(
        self, kind, path, *, stored=None, memory=None, init=False, full=False, entity="orders", table=None, **options
    ):
        source = Source(system="shop", object=entity)
        declared = {"layer": "bronze", "name": "t", "table_schema": "bronze", "strategy": "replace"}
        return ReadRequest(
            table=Table(**declared | (table or {}), source=source),
            source=source,
            system=System("shop", kind, {"path": path, **options}),
            base_dir=self.root,
            init=init,
            full=init or full,
            stored_types=stored or {},
            memory=memory or {},
            staging=LocalLocation(self.root / "_staging" / uuid.uuid4().hex),
            locate=partial(locate, base_dir=self.root),
            resolve=lambda value: value,
            credential=None,
            engine="embedded",
            spark=None,
            note=self.notes.append,
        )

    def read(self, path, kind=None, **options):
        reader = FileSourceReader(self.request(kind or path.split(".")[1], path, **options))
        reader.survey()
        return rows_of(reader.read())

    def load(self, name, content, **options):
        self.write(name, content)
        return self.read(name, **options)


class Runs:
    """Successive runs of one table, each given the memory that the one before it committed."""

    def __init__(self, folder, reader, kind, path, **options):
        self.memory = {}
        self.reader = lambda **more: reader(folder.request(kind, path, memory=self.memory, **options | more))

    def next(self, **options):
        """The rows; None if the survey finds nothing new."""
        reader = self.reader(**options)
        if reader.survey().nothing_new:
            return None
        extract = reader.read()
        extract.verify()
        self.memory = json.loads(json.dumps(extract.memory))
        return rows_of(extract)


def rows_of(extract):
    """The delivered rows, after checking that the files are what the schema says."""
    schema = extract.data.schema
    tables = [schema.empty_table()]
    for file in extract.data.files:
        table = pq.ParquetFile(file.url).read()
        if "_staging" in file.url:
            assert all(schema.field(own.name).type == own.type != pa.null() for own in table.schema)
        columns = [table[it.name] if it.name in table.column_names else pa.nulls(len(table), it.type) for it in schema]
        tables.append(pa.table(columns, schema.names).cast(schema))
    return pa.concat_tables(tables)
