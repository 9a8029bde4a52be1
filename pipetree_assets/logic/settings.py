"""Where a pipeline runs, which is no part of its file: options first, then the environment, then defaults."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipetree_assets.config.sizes import chosen_file_size
from pipetree_assets.engine.memory import memory_limit
from pipetree_assets.errors import UsageError

ENGINES = ("embedded", "spark")
_UNUSABLE_IN_PATHS = re.compile(r"[\[\]?*{}^|\\]|%[0-9A-Fa-f]{2}")


@dataclass(frozen=True)
class Settings:
    # An absolute path or a URL.
    warehouse: str
    engine: str = "embedded"
    spark_conf: Mapping[str, str] = field(default_factory=dict)
    catalog: str | None = None
    memory_limit: str | None = None
    storage_options: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise UsageError(f"Unknown engine `{self.engine}`. Use embedded or spark.")
        if self.engine != "spark" and (self.spark_conf or self.catalog):
            raise UsageError("--spark-conf and --catalog work only with --engine spark.")
        scheme, is_url, _ = self.warehouse.partition("://")
        if is_url and scheme.lower() not in ("s3", "az", "abfss"):
            raise UsageError(f"The warehouse is a folder, or an s3://, az:// or abfss:// URL, not {scheme}://.")
        path = self.warehouse if is_url else os.path.realpath(self.warehouse)
        if unusable := _UNUSABLE_IN_PATHS.search(path):
            raise UsageError(
                f"The warehouse path {path.partition('?')[0]} holds `{unusable[0]}`, which Delta readers can't handle. "
                "Choose another with --warehouse."
            )
        if self.memory_limit is not None:
            memory_limit(self.memory_limit)
        chosen_file_size()


def default_warehouse(base_dir: Path) -> str:
    return os.path.abspath(base_dir / "warehouse")


def settle(
    base_dir: Path,
    warehouse: str | Path | None = None,
    engine: str | None = None,
    spark_conf: Mapping[str, str] | None = None,
    catalog: str | None = None,
    memory_limit: str | None = None,
) -> Settings:
    def chosen(given: str | Path | None, variable: str) -> str | None:
        if given is not None and not str(given).strip():
            raise UsageError(f"The {variable.lower()} is blank. Give a value, or leave the option out.")
        return str(given or os.environ.get(f"PIPETREE_{variable}", "")).strip() or None

    place, catalog = chosen(warehouse, "WAREHOUSE"), chosen(catalog, "CATALOG")
    if catalog and not place:
        raise UsageError("--catalog needs --warehouse: a place that the catalog's other users can reach.")
    place = place or default_warehouse(base_dir)
    return Settings(
        _absolute(place),
        (chosen(engine, "ENGINE") or "embedded").lower(),
        {name: str(value) for name, value in (spark_conf or {}).items()},
        catalog,
        chosen(memory_limit, "MEMORY_LIMIT"),
    )


def settle_production(settings: Settings, given: str | Path) -> str:
    """Gives the place that `--defer` names."""
    if not str(given).strip():
        raise UsageError("--defer is blank. Name production's warehouse.")
    return replace(settings, warehouse=_absolute(str(given).strip())).warehouse


def _absolute(place: str) -> str:
    return place if "://" in place else os.path.abspath(os.path.expanduser(place))
