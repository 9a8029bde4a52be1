"""Apache Spark is started through `dagster-pyspark`."""

from typing import Any

from pipetree_assets.logic.platform import Platform
from pipetree_assets.logic.settings import Settings


def open_platform(settings: Settings, credential: Any = None) -> Platform:
    return Platform(settings, _start_spark, credential)


def _start_spark(conf: dict[str, str]) -> Any:
    from dagster_pyspark import LazyPySparkResource

    return LazyPySparkResource(spark_config=conf).spark_session
