"""The IO manager that all tables share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import dagster as dg
from dagster_deltalake.config import AzureConfig, LocalConfig, S3Config
from pydantic import Field, PrivateAttr

from pipetree_assets.errors import UsageError, WarehouseError
from pipetree_assets.logic.platform import Platform
from pipetree_assets.logic.settings import Settings
from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.load_input import load_table
from pipetree_assets.orchestration.spark_session import open_platform
from pipetree_assets.orchestration.step import TableStep
from pipetree_assets.pipeline.storing import commit, preview, write
from pipetree_assets.report.failures import describe

StorageOptions = AzureConfig | S3Config | LocalConfig


@private.infer_config_schema_once
class PipetreeIOManager(dg.ConfigurableIOManager):
    """Merges each table's batch into Delta Lake, and gives the tables to your own assets."""

    warehouse: str = Field(description="A folder, or an abfss://, az:// or s3:// URL.")
    engine: str = Field(default="embedded", description="embedded or spark.")
    storage_options: StorageOptions = Field(
        default=LocalConfig(), discriminator="provider", description="Wins over the storage's environment variables."
    )
    spark_conf: dict[str, str] = Field(default={}, description="Spark settings, such as spark.master.")
    catalog: str | None = Field(default=None, description="With spark: also register each table in this catalog.")
    memory_limit: str | None = Field(default=None, description="Of the embedded engine, such as 4GB.")
    # An Azure token credential, for storage that nothing else signs in to.
    credential: dg.ResourceDependency[Any] = None  # type: ignore[assignment]

    _platform: Platform = PrivateAttr()

    @property
    def platform(self) -> Platform:
        return self._platform

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        options = as_settings(self.storage_options)
        settings = Settings(self.warehouse, self.engine, self.spark_conf, self.catalog, self.memory_limit, options)
        self._platform = open_platform(settings, self.credential)
        try:
            yield self
        finally:
            self._platform.close()

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        if not isinstance(obj, TableStep):
            raise UsageError(
                "PipetreeIOManager writes only the tables of a pipeline file. Give this asset another one."
            )
        written = obj.run(write, obj.plan)
        version = obj.run(preview if obj.plan.attempt.run.dry_run else commit, obj.plan, written)
        obj.succeed(context, written, version)

    def load_input(self, context: dg.InputContext) -> Any:
        try:
            return load_table(context, self.platform)
        except Exception as error:
            if self.platform.redact(str(error)) == str(error):
                raise
            failure = describe(error, self.platform.redact)
        # Raised out here, or the error with the secret would be chained to it in Dagster's events.
        raise WarehouseError(f"{failure.type}: {failure.message}")


@private.infer_config_schema_once
class _BorrowingIOManager(PipetreeIOManager):
    lent: dg.ResourceDependency[Any]

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        self._platform = self.lent
        try:
            yield self
        finally:
            self._platform.end_round()


def io_manager_on(platform: Platform) -> PipetreeIOManager:
    """Gives one that works on this open platform, and leaves its engine running for the next run."""
    return _BorrowingIOManager(warehouse=platform.settings.warehouse, lent=platform)


def as_settings(options: StorageOptions | None) -> dict[str, str]:
    return {} if options is None or isinstance(options, LocalConfig) else options.str_dict()


def io_manager_for(settings: Settings, storage_options: StorageOptions | None, credential: Any) -> PipetreeIOManager:
    return PipetreeIOManager(
        warehouse=settings.warehouse,
        engine=settings.engine,
        storage_options=storage_options or LocalConfig(),
        spark_conf=dict(settings.spark_conf),
        catalog=settings.catalog,
        memory_limit=settings.memory_limit,
        credential=credential,
    )
