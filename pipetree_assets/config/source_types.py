"""One descriptor for each `type` of system: its options, its reader and what it can do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pipetree_assets.config.file_options import DeltaOptions, ExportOptions, SheetOptions, StreamOptions, TextOptions
from pipetree_assets.config.options import Options
from pipetree_assets.config.server_options import (
    CustomOptions,
    KustoOptions,
    RestOptions,
    SqlOptions,
    SqlServerOptions,
)


@dataclass(frozen=True)
class SourceType:
    """Holds all that the product knows about one `type` of system."""

    # `module:name` below `pipetree_assets.sources`, called with the request. It is imported on first use.
    reader: str
    options: type[Options]
    # A listing shows whether it has changed, so an unchanged table is left alone and a sensor can wait for it.
    is_listable: bool = False
    # It takes `source.incremental`.
    is_incremental: bool = False
    # It takes `source.incremental.deletes`.
    lists_keys: bool = False
    # A full run may compare its keys with the table's, under the snapshot guard.
    compares_keys_in_full_run: bool = False
    # Given a system's options: whether each file is delivered only once, so that a batch is no snapshot.
    delivers_once: Callable[[Mapping[str, Any]], bool] = lambda options: False
    # The option that names a class of the user's.
    user_class_option: str | None = None
    # Options that say how to connect, and not what to read. Changing one rebuilds nothing.
    connection_options: tuple[str, ...] = ()
    # What the reader needs on Apache Spark, by Maven coordinate.
    jars: tuple[str, ...] = ()


_FILES = SourceType("files.reader:FileSourceReader", TextOptions, is_listable=True)


def _export(reader: str) -> SourceType:
    return SourceType(reader, ExportOptions, is_listable=True, delivers_once=lambda options: "format" in options)


SOURCE_TYPES: dict[str, SourceType] = {
    "csv": _FILES,
    "json": _FILES,
    "parquet": _FILES,
    "excel": replace(_FILES, options=SheetOptions),
    "delta": SourceType("delta:DeltaReader", DeltaOptions, is_listable=True),
    "storage_stream": SourceType(
        "files.storage_stream:StorageStreamReader", StreamOptions, is_listable=True, delivers_once=lambda options: True
    ),
    "synapse_link": _export("dynamics.synapse_link:synapse_link_reader"),
    "d365_export": replace(_export("dynamics.d365_export:d365_export_reader"), compares_keys_in_full_run=True),
    "sql": SourceType("databases.reader:SqlReader", SqlOptions, is_incremental=True, lists_keys=True),
    "sqlserver": SourceType(
        "databases.reader:SqlReader",
        SqlServerOptions,
        is_incremental=True,
        lists_keys=True,
        connection_options=(
            *("auth", "encrypt", "trust_server_certificate", "timeout"),
            *("partitionColumn", "lowerBound", "upperBound", "numPartitions"),
        ),
        jars=("com.microsoft.sqlserver:mssql-jdbc:13.2.1.jre11",),
    ),
    "kusto": SourceType(
        "http.kusto.reader:KustoReader", KustoOptions, is_incremental=True, connection_options=("auth", "timeout")
    ),
    "rest": SourceType(
        "http.rest.reader:RestReader",
        RestOptions,
        is_incremental=True,
        connection_options=("auth", "timeout", "max_attempts"),
    ),
    "custom": SourceType("custom:CustomReader", CustomOptions, is_incremental=True, user_class_option="class"),
}
