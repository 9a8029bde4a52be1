"""Lakehouse tables from one YAML file, as Dagster assets merged into Delta Lake."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipetree_assets.errors import (
    BatchError,
    CheckError,
    CommitConflictError,
    ConfigError,
    EngineError,
    LogicError,
    PipetreeError,
    SchemaError,
    SelectionError,
    SnapshotGuardError,
    SourceError,
    TransientError,
    UsageError,
    WarehouseError,
)
from pipetree_assets.results import RunDigest

if TYPE_CHECKING:
    from pipetree_assets.orchestration.component import PipetreeComponent
    from pipetree_assets.orchestration.definitions import build_definitions
    from pipetree_assets.orchestration.io_manager import PipetreeIOManager
    from pipetree_assets.orchestration.launch import run_pipeline
    from pipetree_assets.orchestration.querying import query
    from pipetree_assets.sources.custom import SourceContext

# Imported on first use, so that `pipetree validate` loads neither Dagster nor Spark.
_HOMES = {
    "PipetreeComponent": "orchestration.component",
    "PipetreeIOManager": "orchestration.io_manager",
    "SourceContext": "sources.custom",
    "build_definitions": "orchestration.definitions",
    "query": "orchestration.querying",
    "run_pipeline": "orchestration.launch",
}

__all__ = [
    "BatchError",
    "CheckError",
    "CommitConflictError",
    "ConfigError",
    "EngineError",
    "LogicError",
    "PipetreeComponent",
    "PipetreeError",
    "PipetreeIOManager",
    "RunDigest",
    "SchemaError",
    "SelectionError",
    "SnapshotGuardError",
    "SourceContext",
    "SourceError",
    "TransientError",
    "UsageError",
    "WarehouseError",
    "build_definitions",
    "query",
    "run_pipeline",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
