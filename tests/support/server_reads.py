"""Runs one reader the way a table's run does, keeping its memory from one read to the next."""

import json
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq

from pipetree_assets.config.model import Source, Table
from pipetree_assets.config.pipeline import System
from pipetree_assets.sources.base import ParquetFiles, ReadRequest
from pipetree_assets.sources.secrets import Secrets
from pipetree_assets.storage import locate


class Reads:
    def __init__(self, reader, folder, spark=None):
        self.reader, self.folder, self.spark = reader, folder, spark
        self.secrets = Secrets(credential=object())
        self.strategy, self.stored_types = "scd1", {}
        self.memory, self.notes, self.pauses = {}, [], []

    def extract(self, system, name="dbo.t", incremental=None, full=False, init=False):
        source = Source(system="src", object=name, incremental=incremental)
        request = ReadRequest(
            table=Table(layer="bronze", name="t", table_schema="bronze", source=source, strategy=self.strategy),
            source=source,
            system=System("src", system["type"], {key: value for key, value in system.items() if key != "type"}),
            base_dir=self.folder,
            init=init,
            full=full or init,
            stored_types=self.stored_types,
            stored_names=list(self.stored_types),
            memory=self.memory,
            staging=locate(tempfile.mkdtemp(dir=self.folder)),
            locate=locate,
            resolve=self.secrets.resolve,
            credential=self.secrets.credential,
            engine="spark" if self.spark else "embedded",
            spark=lambda: self.spark,
            note=self.notes.append,
            pause=self.pauses.append,
        )
        extract = self.reader(request).read()
        self.memory = json.loads(json.dumps(extract.memory))
        return extract

    def __call__(self, *args, **options):
        data = self.extract(*args, **options).data
        if not isinstance(data, ParquetFiles):
            return data.toArrow()
        tables = [data.schema.empty_table(), *(pq.read_table(file.url) for file in data.files)]
        return pa.concat_tables(tables, promote_options="default")

    def ids(self, *args, **options):
        return sorted(self(*args, **options)["id"].to_pylist())
