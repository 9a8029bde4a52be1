"""Finds a system's reader, and the jars that it needs, through the descriptor of its type."""

from collections.abc import Iterable
from pkgutil import resolve_name

from pipetree_assets.config.pipeline import Pipeline
from pipetree_assets.sources.base import Reader, ReadRequest


def reader_for(request: ReadRequest) -> Reader:
    reader = "databases.log.reader:CaptureReader" if request.source.capture else request.system.source_type.reader
    return resolve_name(f"pipetree_assets.sources.{reader}")(request)


def jars_for(pipeline: Pipeline, selected: Iterable[str]) -> list[str]:
    """Returns what these tables' sources need on Apache Spark, by Maven coordinate."""
    systems = filter(None, (pipeline.system_of(pipeline.declared[fqn]) for fqn in selected))
    return sorted({jar for system in systems for jar in system.source_type.jars})
