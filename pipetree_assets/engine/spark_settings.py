"""The settings of our Spark sessions: those of the process's session, the user's, and those that results rest on.

Serverless Databricks answers CONFIG_NOT_AVAILABLE to most settings, and won't say their values either. So each fixed
setting belongs to a group that says what takes its place there.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.errors import AnalysisException, IllegalArgumentException, PySparkException
from pyspark.sql import SparkSession

from pipetree_assets.engine import pyspark_private
from pipetree_assets.engine.pyspark_private import sessions
from pipetree_assets.errors import EngineError

# In their place: a condition that is true only if Spark behaves this way already.
_PROVABLE = {
    "spark.sql.session.timeZone": ("UTC", "current_timezone() in ('UTC', 'Etc/UTC')"),
    "spark.sql.ansi.enabled": ("true", "typeof(coalesce(1, '1')) = 'bigint'"),
    "spark.sql.caseSensitive": ("false", "named_struct('a', true).A"),
    "spark.sql.parser.escapedStringLiterals": ("false", r"length('\n') = 1"),
    "spark.sql.timestampType": ("TIMESTAMP_LTZ", "typeof(timestamp'2000-01-01') = 'timestamp'"),
}
# In their place: the reader's options with these same last names.
_OF_READING = {
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
}
READ_OPTIONS = {name.rpartition(".")[2].removesuffix("InRead"): value for name, value in _OF_READING.items()}
# In their place: this process writes the files.
_OF_WRITING = {
    "spark.sql.parquet.writeLegacyFormat": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
}
# Databricks otherwise refuses Parquet below a _delta_log. In its place: this process writes, and Spark reads copies.
_FORMAT_CHECK = "spark.databricks.delta.formatCheck.enabled"
# In its place: SQL that holds `${` is refused.
_SUBSTITUTION = "spark.sql.variable.substitute"
_FIXED = {
    **{name: value for name, (value, _) in _PROVABLE.items()},
    **_OF_READING,
    **_OF_WRITING,
    _FORMAT_CHECK: "false",
    _SUBSTITUTION: "false",
}
# In Spark 4.2.0 a Python UDF hangs if it reads straight from a Parquet file this way.
_WORKAROUNDS = {"spark.sql.execution.arrow.pythonUDF.columnarInput.enabled": "false"}
# Without isolation, our modules would stay with a Connect server and break its other sessions.
_FOR_CONNECT = {"spark.sql.artifact.isolation.enabled": "true"}


@dataclass(frozen=True)
class SessionSettings:
    # What Spark lets us set on a new session.
    values: Mapping[str, str]

    @property
    def can_write_parquet(self) -> bool:
        return self.values.keys() >= {*_OF_WRITING, _FORMAT_CHECK}

    @property
    def may_refuse_table_files(self) -> bool:
        return _FORMAT_CHECK not in self.values

    @property
    def substitutes_variables(self) -> bool:
        return _SUBSTITUTION not in self.values


def require_fixed(given: Mapping[str, str]) -> None:
    for name in given.keys() & _FIXED.keys() - {_FORMAT_CHECK}:
        if given[name].lower() != _FIXED[name].lower():
            raise EngineError(f"{name} is always {_FIXED[name]}, so that both engines agree. Leave it out.")


def settle(root: SparkSession, trial: SparkSession, given: Mapping[str, str]) -> SessionSettings:
    """Tries the settings on `trial`, a new session, to make it like `root` with the given and fixed ones on top."""
    inherited, present = _visible(root), _visible(trial)
    values = {k: v for k, v in inherited.items() if k not in _FIXED and present.get(k) != v and takes(trial, k, v)}
    for name, value in given.items():
        # At Spark's start we add Delta's jar and extension to the user's lists, so a list need only be contained.
        is_in_force = {*value.split(",")} - {""} <= {*inherited.get(name, "").split(",")}
        if name == "spark.remote" or name in _FIXED or is_in_force:
            continue
        if name == "spark.master" or not takes(trial, name, value):
            raise EngineError(
                f"Spark is running already, so {name} can't change. Leave it out, or set it where Spark starts."
            )
        values[name.removeprefix("spark.hadoop.")] = value
    ours = _FIXED | _WORKAROUNDS | (_FOR_CONNECT if pyspark_private.is_connect(root) else {})
    values |= {name: value for name, value in ours.items() if takes(trial, name, value)}
    for name, (value, proof) in _PROVABLE.items():
        if name not in values and not _holds(trial, proof):
            raise EngineError(
                f"Results rest on {name} being {value}. This Spark behaves otherwise, and does not let us set it. "
                "Use compute that does, such as a classic cluster."
            )
    return SessionSettings(values)


def takes(session: SparkSession, name: str, value: str) -> bool:
    """Sets the setting, unless it counts only at Spark's start or the platform withholds it."""
    try:
        session.conf.set(name, value)
    except IllegalArgumentException as error:
        raise EngineError(f"Spark refuses the setting {name}: {str(error).splitlines()[0]}") from None
    except PySparkException as error:
        if isinstance(error, AnalysisException) or _is_withheld(error):
            return False
        raise
    return True


def _visible(session: SparkSession) -> dict[str, str]:
    try:
        return sessions.all_settings(session)
    except PySparkException as error:
        if _is_withheld(error):
            return {}
        raise


def _is_withheld(error: Exception) -> bool:
    return "CONFIG_NOT_AVAILABLE" in str(error)


def _holds(session: SparkSession, condition: str) -> bool:
    try:
        return bool(session.sql(f"select {condition}").collect()[0][0])
    except AnalysisException:
        return False
